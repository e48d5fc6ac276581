"""The ground-plane homography between two cameras, with its uncertainty.

Symmetric 2 × 2 covariances are stored as 3 × N arrays of their xx, xy and yy elements.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from crosscam.common.arrays import Booleans, Floats, Integers
from crosscam.linking.trajectories import FOOT_ERROR, HEIGHT, POSITION

_HORIZONTAL_ERROR = 0.07
"""The standard deviation of a foot point's x, in box heights."""
MATCH_RATIO, MISMATCH_RATIO = 12.0, 0.03
"""The likelihood ratio of one person against two, for points that coincide and for points that are far apart."""
INLIER_DISTANCE = 2.5
"""In standard deviations."""


class _Projection(NamedTuple):
    positions: Floats
    """N × 2, in the second camera."""
    noise: Floats
    """The covariances that the foot points' errors give them."""
    jacobians: Floats
    """N × 2 × 9, by the elements of the matrix."""
    is_in_front: Booleans


@dataclass(frozen=True, eq=False)
class Homography:
    """Maps foot points of the first camera of a pair to the second."""

    matrix: Floats
    """3 × 3, scaled so that the third homogeneous coordinate is positive for points in front of both cameras."""
    covariance: Floats
    """9 × 9, of the matrix's elements. It widens the tolerance away from the points that it was fitted to."""
    support_mean: Floats
    support_covariance: Floats
    """Of the first camera's points that it was fitted to. Far from them it gives no evidence: a corridor, for example,
    determines a homography only along one line."""

    @classmethod
    def from_matrix(cls, matrix: Floats, first: Floats, second: Floats, step_count: int = 2) -> Self:
        """Refine `matrix` on corresponding points by Gauss-Newton steps, weighting each by its foot error."""
        matrix = np.copysign(1, np.median(_to_homogeneous(first) @ matrix[2])) * matrix / np.linalg.norm(matrix)
        for _ in range(step_count):
            positions, noise, jacobians, _ = _project_points(matrix, first)
            residuals, (xx, xy, yy) = second[:, POSITION] - positions, (noise := noise + _compute_noise(second))
            weights = 1 / (1 + _compute_squared_distances(residuals, noise) / INLIER_DISTANCE**2)
            precisions = np.array([[yy, -xy], [-xy, xx]]) * weights / _compute_determinants(noise)
            weighted = (precisions.transpose(2, 0, 1) @ jacobians).reshape(-1, 9)
            information = jacobians.reshape(-1, 9).T @ weighted
            # The scale of a homography is free, so that direction is fixed. The identity matrix is a weak prior.
            covariance = np.linalg.pinv(information + 1e9 * np.outer(matrix, matrix) + np.eye(9), hermitian=True)
            matrix = matrix + (covariance @ (weighted.T @ residuals.ravel())).reshape(3, 3)
        spread = np.cov(first[:, POSITION].T, bias=True) + 1e-8 * np.eye(2)
        return cls(matrix, covariance, first[:, POSITION].mean(0), spread[[0, 0, 1], [0, 1, 1]])

    def compute_distances(self, first: Floats, second: Floats) -> Floats:
        """Return the Mahalanobis distances of aligned points, taking the matrix as exact."""
        positions, noise, _, is_in_front = _project_points(self.matrix, first)
        squared = _compute_squared_distances(second[:, POSITION] - positions, noise + _compute_noise(second))
        return np.where(is_in_front, np.sqrt(squared), np.inf)

    def compute_support_distances(self, first: Floats) -> Floats:
        """Return the Mahalanobis distances of the first camera's points from those that it was fitted to."""
        return np.sqrt(_compute_squared_distances(first[:, POSITION] - self.support_mean, self.support_covariance))

    def compute_likelihood_ratios(self, first: Floats, rows: Integers, second: Floats) -> Floats:
        """Return the likelihood ratio of one person against two, for `first[rows]` and the aligned `second`."""
        positions, projected_noise, jacobians, is_in_front = _project_points(self.matrix, first)
        spread = (jacobians.reshape(-1, 9) @ self.covariance).reshape(jacobians.shape)
        uncertainty = (spread[:, [0, 0, 1]] * jacobians[:, [0, 1, 1]]).sum(2).T
        noise = projected_noise[:, rows] + _compute_noise(second)
        total = noise + uncertainty[:, rows]
        squared = _compute_squared_distances(second[:, POSITION] - positions[rows], total)
        # Where the homography or a foot point is uncertain, the peak falls to 1, which is no evidence.
        visibility = np.minimum(_HORIZONTAL_ERROR / np.maximum(first[rows, FOOT_ERROR], second[:, FOOT_ERROR]), 1)
        clarity = np.sqrt(visibility * np.minimum(_compute_determinants(noise) / _compute_determinants(total), 1))
        ratios = MISMATCH_RATIO + is_in_front[rows] * (1 + (MATCH_RATIO - 1) * clarity) * np.exp(-squared / 2)
        distances = self.compute_support_distances(first)
        return ratios ** np.exp(-0.5 * np.maximum(distances - INLIER_DISTANCE, 0) ** 2)[rows]


def _to_homogeneous(points: Floats) -> Floats:
    return np.column_stack([points[:, POSITION], np.ones(len(points))])


def _project_points(matrix: Floats, points: Floats) -> _Projection:
    source = _to_homogeneous(points)
    depths = source @ matrix[2]
    scaled = source / np.where(np.abs(depths) < 1e-3, 1e-3, depths)[:, None]
    positions = scaled @ matrix[:2].T
    by_point = (matrix[:2, :2, None] - positions.T[:, None] * matrix[2, :2, None]) * scaled[:, 2]
    noise = (by_point[[0, 0, 1]] * by_point[[0, 1, 1]] * _compute_noise(points)[::2]).sum(1)
    jacobians = np.zeros((len(points), 2, 9))
    jacobians[:, 0, :3] = jacobians[:, 1, 3:6] = scaled
    jacobians[:, :, 6:] = -positions[:, :, None] * scaled[:, None]
    return _Projection(positions, noise, jacobians, depths > 0)


def _compute_noise(points: Floats) -> Floats:
    errors = points[:, FOOT_ERROR]
    return (np.array([np.maximum(_HORIZONTAL_ERROR, errors / 3), 0 * errors, errors]) * points[:, HEIGHT]) ** 2


def _compute_determinants(covariances: Floats) -> Floats:
    return np.maximum(covariances[0] * covariances[2] - covariances[1] ** 2, 1e-30)


def _compute_squared_distances(residuals: Floats, covariances: Floats) -> Floats:
    (x, y), (xx, xy, yy) = residuals.T, covariances
    return np.abs(yy * x * x - 2 * xy * x * y + xx * y * y) / _compute_determinants(covariances)
