"""k-reciprocal re-ranking (Zhong et al., CVPR 2017) on sparse matrices, as a baseline for ECN."""

import numpy as np
from scipy.sparse import csr_array, diags_array

from crosscam.common.arrays import Floats, Integers
from crosscam.reranking.neighbours import (
    build_neighbour_matrix,
    compute_pair_similarities,
    find_nearest_and_farthest,
    normalise_features,
)


class KReciprocal:
    """`k1` is the size of the reciprocal sets, `k2` that of the local query expansion, and `original_weight` is λ."""

    def __init__(self, features: Floats, k1: int = 20, k2: int = 6, original_weight: float = 0.3) -> None:
        self._features = normalise_features(features)
        self._original_weight = original_weight
        rank_lists, max_distances = find_nearest_and_farthest(self._features, max(k1 + 1, k2))
        self._max_distances = np.maximum(max_distances, 1e-6)
        expansion_lists = rank_lists[:, :k2]
        self._codes = build_neighbour_matrix(expansion_lists, 1 / expansion_lists.shape[1]) @ self._encode_sets(
            _expand_reciprocal_sets(rank_lists, k1)
        )
        self._inverted_index = self._codes.T.tocsr()

    def compute_rows(self, rows: slice) -> Floats:
        """Return the weighted sum of Jaccard and original distances from the items in `rows` to all items."""
        indices = np.arange(len(self._features))[rows]
        original = self._compute_original_distances(self._features[rows] @ self._features.T, indices[:, None])
        jaccard = np.stack([self._compute_jaccard_distances(index) for index in indices])
        return (1 - self._original_weight) * jaccard + self._original_weight * original

    def _compute_original_distances(self, similarities: Floats, items: Integers) -> Floats:
        """Return the squared Euclidean distances of unit vectors, divided by each item's largest distance."""
        return (1 - similarities) / self._max_distances[items]

    def _encode_sets(self, sets: csr_array) -> csr_array:
        """Encode each set as a vector that sums to 1, in which nearer members have larger weights."""
        items, members = sets.nonzero()
        weights = np.exp(
            -self._compute_original_distances(compute_pair_similarities(self._features, items, members), items)
        )
        codes = csr_array((weights, (items, members)), shape=sets.shape)
        return diags_array(1 / codes.sum(1)) @ codes

    def _compute_jaccard_distances(self, item: int) -> Floats:
        entries = slice(*self._codes.indptr[item : item + 2])
        postings = self._inverted_index[self._codes.indices[entries]]
        minima = np.minimum(postings.data, np.repeat(self._codes.data[entries], np.diff(postings.indptr)))
        intersection = np.bincount(postings.indices, minima, len(self._features)).astype(np.float32)
        return 1 - intersection / (2 - intersection)


def _find_reciprocal_sets(rank_lists: Integers, k: int) -> csr_array:
    neighbour_matrix = build_neighbour_matrix(rank_lists[:, : k + 1])
    return neighbour_matrix.multiply(neighbour_matrix.T).tocsr()


def _expand_reciprocal_sets(rank_lists: Integers, k: int) -> csr_array:
    """Merge into each reciprocal set the half-size sets of its members that lie more than two thirds inside it."""
    sets, half_size_sets = _find_reciprocal_sets(rank_lists, k), _find_reciprocal_sets(rank_lists, round(k / 2))
    merge_matrix = (sets @ half_size_sets.T).multiply(sets).tocsr()
    merge_matrix.data = (3 * merge_matrix.data > 2 * half_size_sets.sum(1)[merge_matrix.indices]).astype(np.float32)
    return sets + merge_matrix @ half_size_sets
