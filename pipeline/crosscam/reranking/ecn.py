"""Expanded cross neighbourhood re-ranking (Sarfraz et al., CVPR 2018, section 4), on sparse matrices."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from crosscam.common.arrays import Floats, Integers
from crosscam.errors import CrosscamError
from crosscam.reranking.neighbours import (
    build_neighbour_matrix,
    find_nearest_neighbours,
    iterate_row_blocks,
    normalise_features,
)


@dataclass(frozen=True)
class EcnParameters:
    """The parameters of ECN. The defaults are the paper's, and suit about 20 images for each identity.

    Raising any of them finds harder matches of identities with many images, and confuses identities with few images
    with similar impostors.
    """

    t: int = 3
    """The number of immediate neighbours."""
    q: int = 8
    """The number of neighbours of each immediate neighbour."""
    k: int = 25
    """The number of leading ranks that count when two rank lists are compared."""

    def __post_init__(self) -> None:
        if self.t < 1 or self.q < 0 or self.k < 1:
            raise CrosscamError(f"ECN needs t ≥ 1, q ≥ 0 and k ≥ 1, got t = {self.t}, q = {self.q} and k = {self.k}")

    @classmethod
    def for_pool(cls, size: int) -> Self:
        """Return parameters for `size` tracklets, about four for each identity.

        If `size` is at least 4, a rank list covers at most half of the tracklets.
        """
        k = min(max(size // 2, 2), 8)
        return cls(t=max(k // 4, 1), q=max(3 * k // 8, 1), k=k)

    @property
    def list_length(self) -> int:
        return max(self.t + 1, self.q + 1, self.k)


def expand_neighbours(rank_lists: Integers, t: int, q: int) -> Integers:
    """Return the multiset N(p, M) of each item, N × M (equations 1 and 2). M shrinks if N is at most t or q."""
    if len(rank_lists) <= 1:
        return rank_lists  # a single item is its own neighbourhood
    immediate = rank_lists[:, 1 : t + 1]
    return np.hstack([immediate, rank_lists[immediate, 1 : q + 1].reshape(len(rank_lists), -1)])


def compute_rank_weights(k: int, rank_count: int) -> Floats:
    """Return the factor [K + 1 − pos]₊ of equation 4 for the first min(k, rank_count) ranks."""
    return np.arange(k, 0, -1, dtype=np.float32)[:rank_count]


class RankListEcn:
    """Equation 3 with the rank-list distance, between all items of `features`.

    With W the rank weights and E the counts of expanded neighbours, equation 4 is R = W Wᵀ, and the two sums of
    equation 3 are E R and its transpose. With `expand=False`, E is the identity, which gives the rank-list distance.
    """

    def __init__(self, features: Floats, parameters: EcnParameters, *, expand: bool = True) -> None:
        rank_lists = find_nearest_neighbours(features, parameters.list_length)
        weights = compute_rank_weights(parameters.k, len(rank_lists))
        neighbours = expand_neighbours(rank_lists, parameters.t, parameters.q) if expand else rank_lists[:, :1]
        self._weights = build_neighbour_matrix(rank_lists[:, : len(weights)], weights)
        self._neighbour_counts = build_neighbour_matrix(neighbours)
        self._weights_transposed, self._neighbour_counts_transposed = (
            self._weights.T.tocsr(),
            self._neighbour_counts.T.tocsr(),
        )
        # The paper scales R by its minimum and maximum. The maximum is a list against itself. The minimum is taken
        # as zero, which it is as soon as two lists share nothing, so that distance 1 always means "no overlap".
        self.step = 1 / (2 * neighbours.shape[1] * float(weights @ weights))
        """Every distance is 1 minus an integer multiple of this value."""

    def compute_rows(self, rows: slice) -> Floats:
        """Return the distances from the items in `rows` to all items."""
        forward = self._compute_expanded_weights(rows) @ self._weights_transposed
        backward = self._weights[rows] @ self._weights_transposed @ self._neighbour_counts_transposed
        overlap = forward + backward
        distances = overlap.astype(np.float64).toarray()
        distances *= -self.step
        distances += 1
        return distances

    def compute_pairs(self, first: Integers, second: Integers) -> Floats:
        forward = self._compute_expanded_weights(first).multiply(self._weights[second]).sum(1)
        backward = self._compute_expanded_weights(second).multiply(self._weights[first]).sum(1)
        return np.clip(1 - self.step * (forward + backward).astype(np.float64), 0, 1)

    def _compute_expanded_weights(self, rows: slice | Integers) -> csr_array:
        return self._neighbour_counts[rows] @ self._weights


class CosineEcn:
    """Equation 3 with the cosine distance. Its mean over neighbours is one product with the neighbours' mean."""

    def __init__(self, features: Floats, parameters: EcnParameters) -> None:
        self._features = normalise_features(features)
        rank_lists = find_nearest_neighbours(self._features, max(parameters.t, parameters.q) + 1)
        neighbours = expand_neighbours(rank_lists, parameters.t, parameters.q)
        self._averaging_matrix = build_neighbour_matrix(neighbours, 1 / neighbours.shape[1])

    def compute_rows(self, rows: slice) -> Floats:
        """Return the distances from the items in `rows` to all items."""
        forward = (self._averaging_matrix[rows] @ self._features) @ self._features.T
        backward = self._averaging_matrix @ (self._features @ self._features[rows].T)
        return 1 - (forward + backward.T) / 2


def ecn_pair_distances(features: Floats, pairs: Integers, parameters: EcnParameters) -> Floats:
    """Return rank-list ECN distances in [0, 1] for `pairs`, P × 2 indices into the N × D `features`.

    The distances order candidates but do not decide a match: two different people are close if `features` has no
    others.
    """
    pairs = np.asarray(pairs)
    distances = np.empty(len(pairs), np.float32)
    if len(pairs) == 0:
        return distances
    if pairs.shape[1:] != (2,) or pairs.dtype.kind not in "iu" or pairs.min() < 0 or pairs.max() >= len(features):
        raise CrosscamError(f"expected pairs of shape (P, 2) with indices into a pool of {len(features)}")
    ecn = RankListEcn(features, parameters)
    for rows in iterate_row_blocks(len(pairs), parameters.t * (parameters.q + 1) * parameters.k):
        distances[rows] = ecn.compute_pairs(pairs[rows, 0], pairs[rows, 1])
    return distances
