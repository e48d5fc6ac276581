"""Patch metric learning (section 3.1): KISS metrics (Köstinger et al., CVPR 2012) on differences of patches."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from crosscam.common.arrays import Floats, Integers


@dataclass(frozen=True)
class PositivePairs:
    """P pairs of row indices into an array of images. Each pair shows one identity in two cameras."""

    first: Integers
    second: Integers
    identities: Integers

    @classmethod
    def from_labels(cls, identities: Integers, cameras: Integers) -> Self:
        """Return all cross-camera pairs of each identity, with the lower camera first."""
        index_pairs = [np.empty((2, 0), int)]
        for identity in np.unique(identities):
            rows = np.flatnonzero(identities == identity)
            index_pairs.append(rows[np.array(np.nonzero(cameras[rows, None] < cameras[rows]))])
        first, second = np.hstack(index_pairs)
        return cls(first, second, identities[first])

    def select_rows(self, rows: Integers) -> Self:
        return type(self)(self.first[rows], self.second[rows], self.identities[rows])


def compute_difference_covariances(patches: Floats, pairs: PositivePairs) -> tuple[Floats, Floats]:
    """Compute equations 4 and 5 as means, each K × d × d, from N × K × d `patches`.

    The negative pairs are each first image with each second image of another identity. They are summed in closed form,
    whereas KISSME samples them.
    """
    _, identity_indices, pair_counts = np.unique(pairs.identities, return_inverse=True, return_counts=True)
    identity_sums = csr_array((np.ones(len(identity_indices)), (identity_indices, np.arange(len(identity_indices)))))
    negative_counts = len(identity_indices) - pair_counts[identity_indices, None]
    positive_covariance, negative_covariance = [], []
    for location_patches in patches.transpose(1, 0, 2):
        first, second = (
            location_patches[pairs.first].astype(np.float64),
            location_patches[pairs.second].astype(np.float64),
        )
        positive_covariance.append((first - second).T @ (first - second) / len(first))
        cross = np.outer(first.sum(0), second.sum(0)) - (identity_sums @ first).T @ (identity_sums @ second)
        negative_covariance.append(
            (first.T @ (negative_counts * first) + second.T @ (negative_counts * second) - cross - cross.T)
            / negative_counts.sum()
        )
    return np.stack(positive_covariance), np.stack(negative_covariance)


def compute_kiss_projection(positive_covariance: Floats, negative_covariance: Floats, ridge: float) -> Floats:
    """Return L such that L Lᵀ is M of equation 3, projected onto the positive semidefinite cone.

    `ridge` is the fraction of the mean variance that is added to both diagonals, so that the inverses are stable with
    few pairs. The paper has no ridge.
    """
    regulariser = (ridge * np.trace(positive_covariance) / len(positive_covariance) + 1e-9) * np.eye(
        len(positive_covariance)
    )
    eigenvalues, eigenvectors = np.linalg.eigh(
        np.linalg.inv(positive_covariance + regulariser) - np.linalg.inv(negative_covariance + regulariser)
    )
    return (eigenvectors * np.sqrt(np.maximum(eigenvalues, 0))).astype(np.float32)


def learn_projections(patches: Floats, pairs: PositivePairs, metric_indices: Integers, ridge: float) -> Floats:
    """Return m × d × d projections: one for each value in `metric_indices`, fitted to the locations that share it."""
    positive_covariance, negative_covariance = compute_difference_covariances(patches, pairs)
    location_masks = (metric_indices == metric for metric in range(metric_indices.max() + 1))
    return np.stack(
        [
            compute_kiss_projection(positive_covariance[mask].mean(0), negative_covariance[mask].mean(0), ridge)
            for mask in location_masks
        ]
    )


def compute_rigid_vectors(patches: Floats, projections: Floats) -> Floats:
    """Return N × Kd vectors whose squared distance is equation 7: the sum of equation 6 over all locations."""
    return (patches.transpose(1, 0, 2) @ projections).transpose(1, 0, 2).reshape(len(patches), -1)


def compute_squared_distances(first: Floats, second: Floats) -> Floats:
    """Compute equation 1 after projection, … × A × B, from … × A × d and … × B × d vectors."""
    distances = first @ (-2 * second.swapaxes(-1, -2))
    distances += np.einsum("...d,...d->...", first, first)[..., None]
    distances += np.einsum("...d,...d->...", second, second)[..., None, :]
    return distances
