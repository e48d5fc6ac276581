"""Learning, without labels, how the ground in one camera maps to the ground in another."""

import itertools
import logging
import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np

from crosscam.common.arrays import Floats, Integers
from crosscam.linking.homography import INLIER_DISTANCE, Homography
from crosscam.linking.trajectories import (
    FOOT_ERROR,
    HEIGHT,
    POSITION,
    TIME,
    VELOCITY,
    pair_simultaneous_points,
)

log = logging.getLogger(__name__)
_MIN_SIMILARITY, _STRICT_SIMILARITY = 0.3, 0.55
"""The first suits cameras whose images differ. The second suits those in which most people are not shared."""
_MAX_FOOT_ERROR = 0.2
_CELL_HEIGHTS = 0.35
"""A pair of tracks gives one correspondence for each square of this side, so a person who stands still counts once."""
_MIN_INLIER_COUNT, _MIN_TRACK_PAIR_COUNT, _MIN_INLIER_FRACTION = 30, 3, 0.7
_REFIT_COUNT_FRACTION, _REFIT_COUNT_DECAY = 0.7, 0.998
_TRIAL_OFFSETS = (0.5, -0.5, 1.0, -1.0, 1.5, -1.5, 2.0, -2.0)
_OFFSET_STEP, _OFFSET_ERROR_FRACTION = 0.1, 0.93
_MOVED_SECONDS, _MOVED_COUNT, _MOVED_INLIER_FRACTION = 8, 12, 0.2
_FIRST_FIT_SECONDS, _MAX_FIT_SECONDS = 2.0, 60.0


class CameraPoints(NamedTuple):
    """The recent trajectories of one camera."""

    camera: str
    points: Floats
    tracks: Integers
    """The track of each point."""
    people: Integers
    """For each point, its row in `embeddings`."""
    embeddings: Floats


class Correspondences(NamedTuple):
    first: Floats
    second: Floats
    track_pairs: Integers

    def select(self, rows: Integers) -> "Correspondences":
        return Correspondences(self.first[rows], self.second[rows], self.track_pairs[rows])


@dataclass(frozen=True)
class GroundPlane:
    """What is known about the shared ground of one pair of cameras. It holds no trajectories."""

    homography: Homography | None = None
    clock_offset: float = 0.0
    """How many seconds later the second camera stamps the same instant."""
    valid_since: float = -math.inf
    """Earlier points were seen before a camera moved."""
    fit_count: int = 0
    """Attempts since the homography was found or lost."""
    next_fit_time: float = -math.inf
    min_refit_count: float = 0
    """The inliers that a refit needs, so that a quiet minute does not replace what a busy one has shown."""


def update_ground_plane(plane: GroundPlane, first: CameraPoints, second: CameraPoints, time: float) -> GroundPlane:
    """Search for a homography, refine the known one, or drop it if a camera has moved."""
    updated = _refine_plane(plane, first, second, time) if plane.homography else _search_plane(plane, first, second)
    fit_count = plane.fit_count + 1 if bool(updated.homography) == bool(plane.homography) else 0
    max_interval = _MOVED_SECONDS / 2 if updated.homography else _MAX_FIT_SECONDS
    interval = min(_FIRST_FIT_SECONDS * max(1, fit_count / 16), max_interval)
    return replace(updated, fit_count=fit_count, next_fit_time=time + interval)


def _search_plane(plane: GroundPlane, first: CameraPoints, second: CameraPoints) -> GroundPlane:
    """Run RANSAC without a clock offset, and then with one of the trial offsets."""
    offsets = 0.0, _TRIAL_OFFSETS[plane.fit_count % len(_TRIAL_OFFSETS)]
    for offset, similarity in itertools.product(offsets, (_MIN_SIMILARITY, _STRICT_SIMILARITY)):
        proposed = _propose_correspondences(first, second, offset, plane.valid_since, similarity)
        if len(proposed.first) < _MIN_INLIER_COUNT:
            continue
        threshold = 0.2 * np.median(proposed.second[:, HEIGHT])
        positions = (np.ascontiguousarray(points[:, POSITION]) for points in proposed[:2])
        matrix, mask = cv2.findHomography(*positions, cv2.RANSAC, threshold, maxIters=200)  # type: ignore[call-overload]
        if matrix is None or mask.sum() < _MIN_INLIER_COUNT / 2:
            continue
        homography = Homography.from_matrix(matrix, *proposed.select(np.flatnonzero(mask))[:2])
        inliers = _select_inliers(homography, proposed)
        if _is_supported(homography, inliers, len(proposed.first)):
            log.info("Estimated the ground-plane homography between cameras %s and %s", first.camera, second.camera)
            return replace(plane, homography=Homography.from_matrix(matrix, *inliers[:2]), clock_offset=offset)
    return plane


def _is_supported(homography: Homography, inliers: Correspondences, proposed_count: int) -> bool:
    """A homography has 8 degrees of freedom, so it can align two unrelated straight paths, but not a third."""
    track_pair_count = (np.unique(inliers.track_pairs, return_counts=True)[1] >= 4).sum()
    return bool(
        len(inliers.first) >= max(_MIN_INLIER_COUNT, _MIN_INLIER_FRACTION * proposed_count)
        and track_pair_count >= _MIN_TRACK_PAIR_COUNT
        and np.linalg.det(homography.matrix) > 0  # both cameras see the ground from above
    )


def _refine_plane(plane: GroundPlane, first: CameraPoints, second: CameraPoints, time: float) -> GroundPlane:
    assert plane.homography
    since = max(plane.valid_since, time - _MOVED_SECONDS)
    recent = _propose_correspondences(first, second, plane.clock_offset, since, _STRICT_SIMILARITY)
    # Elsewhere, the other camera may not see the person, and their best match is an impostor.
    recent = recent.select(np.flatnonzero(plane.homography.compute_support_distances(recent.first) < INLIER_DISTANCE))
    recent_inlier_count = len(_select_inliers(plane.homography, recent).first)
    if len(recent.first) >= _MOVED_COUNT and recent_inlier_count < _MOVED_INLIER_FRACTION * len(recent.first):
        log.warning("Camera %s or %s has moved; their homography is estimated again", first.camera, second.camera)
        return GroundPlane(valid_since=time - _MOVED_SECONDS)
    proposed = _propose_correspondences(first, second, plane.clock_offset, plane.valid_since, _MIN_SIMILARITY)
    inliers = _select_inliers(plane.homography, proposed, 2 * INLIER_DISTANCE)
    if len(inliers.first) < max(_MIN_INLIER_COUNT, plane.min_refit_count):
        return replace(plane, min_refit_count=_REFIT_COUNT_DECAY * plane.min_refit_count)
    # On straight paths at constant speed, any offset fits, so a change must reduce the error clearly.
    steps = {0.0: _OFFSET_ERROR_FRACTION, -_OFFSET_STEP: 1, _OFFSET_STEP: 1}
    step = min(steps, key=lambda step: steps[step] * _compute_fit_error(plane, inliers, step))
    homography = Homography.from_matrix(plane.homography.matrix, inliers.first, _shift_points(inliers.second, step))
    min_count = max(_REFIT_COUNT_FRACTION * len(inliers.first), plane.min_refit_count)
    return replace(plane, homography=homography, clock_offset=plane.clock_offset + step, min_refit_count=min_count)


def _shift_points(points: Floats, seconds: float) -> Floats:
    shifted = points.copy()
    shifted[:, POSITION] += seconds * shifted[:, VELOCITY]
    return shifted


def _compute_fit_error(plane: GroundPlane, inliers: Correspondences, offset_step: float) -> float:
    """Return the mean truncated squared distance after refitting at a changed clock offset."""
    assert plane.homography
    shifted = _shift_points(inliers.second, offset_step)
    homography = Homography.from_matrix(plane.homography.matrix, inliers.first, shifted, step_count=1)
    return float(np.minimum(homography.compute_distances(inliers.first, shifted) ** 2, INLIER_DISTANCE**2).mean())


def _select_inliers(
    homography: Homography, proposed: Correspondences, max_distance: float = INLIER_DISTANCE
) -> Correspondences:
    return proposed.select(np.flatnonzero(homography.compute_distances(proposed.first, proposed.second) < max_distance))


def _propose_correspondences(
    first: CameraPoints, second: CameraPoints, offset: float, since: float, min_similarity: float
) -> Correspondences:
    """Pair simultaneous points with visible feet whose people are each other's best match by appearance."""
    rows, columns, paired = pair_simultaneous_points(first.points, second.points, offset)
    similarities = (first.embeddings @ second.embeddings.T)[first.people[rows], second.people[columns]]
    is_kept = (similarities >= min_similarity) & (first.points[rows, TIME] >= since)
    is_kept &= np.maximum(first.points[rows, FOOT_ERROR], paired[:, FOOT_ERROR]) <= _MAX_FOOT_ERROR
    for indices, side in ((rows, first), (columns, second)):
        best = np.full(len(side.points), -1, similarities.dtype)
        np.maximum.at(best, indices, similarities)
        is_kept &= similarities >= best[indices]
    track_pairs = first.tracks[rows[is_kept]] * 1_000_003 + second.tracks[columns[is_kept]]
    proposed = Correspondences(first.points[rows[is_kept]], paired[is_kept], track_pairs)
    cell_side = _CELL_HEIGHTS * np.median(first.points[:, HEIGHT])
    cells = (proposed.first[:, POSITION] // cell_side).astype(int) @ np.array([1, 1024])
    return proposed.select(np.sort(np.unique(track_pairs * 2**20 + cells, return_index=True)[1]))
