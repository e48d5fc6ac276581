"""Evidence from where two overlapping cameras see people at the same time."""

from collections import defaultdict
from weakref import WeakKeyDictionary

import numpy as np

from crosscam.common.arrays import Floats, Integers
from crosscam.linking.ground_plane import GroundPlane
from crosscam.linking.homography import MISMATCH_RATIO
from crosscam.linking.scorer import ClusterScorer, create_sum_scorer
from crosscam.linking.snapshot import Snapshot
from crosscam.linking.trajectories import TIME, pair_simultaneous_points
from crosscam.linking.transitions import get_camera_pair

_INDEPENDENT_POINT_SECONDS = 0.7
"""Successive points have nearly the same error, so this much time counts as one measurement."""
_MAX_POINT_PAIR_COUNT = 40_000
"""For all pairs of cameras together. Above it, frames are skipped, down to one for each independent measurement."""
_CACHE: WeakKeyDictionary[Snapshot, Floats | None] = WeakKeyDictionary()


def score_geometry(snapshot: Snapshot) -> ClusterScorer | None:
    log_odds = get_geometry_log_odds(snapshot)
    return None if log_odds is None else create_sum_scorer(log_odds)


def get_geometry_log_odds(snapshot: Snapshot) -> Floats | None:
    """Return N × N log-odds: positive for groups on the same ground point, and negative for those that are apart."""
    if snapshot not in _CACHE:
        _CACHE[snapshot] = _compute_log_odds(snapshot)
    return _CACHE[snapshot]


def _compute_log_odds(snapshot: Snapshot) -> Floats | None:
    table, count = snapshot.tracklets, len(snapshot.groups)
    rows_by_camera, start_times = defaultdict[str, list[int]](list), dict[str, float]()
    for row, points in snapshot.trajectories.items():
        rows_by_camera[camera := snapshot.cameras[table.cameras[row]]].append(row)
        if snapshot.groups[table.groups[row]].is_active:
            start_times[camera] = min(start_times.get(camera, np.inf), points[0, TIME])
    overlaps = ((camera, other) for camera in start_times for other in snapshot.graph.list_overlapping_cameras(camera))
    pairs = sorted({get_camera_pair(camera, other) for camera, other in overlaps if other in rows_by_camera})
    if not pairs:
        return None
    log_odds = np.zeros((count, count))
    for pair in pairs:
        plane = snapshot.graph.planes[pair]
        (first, first_groups), (second, second_groups) = (_stack_points(snapshot, rows_by_camera[one]) for one in pair)
        since = min(start_times.get(one, np.inf) for one in pair) - abs(plane.clock_offset) - _INDEPENDENT_POINT_SECONDS
        rows, columns, evidence = _compare_points(plane, first, second, since, _MAX_POINT_PAIR_COUNT / len(pairs))
        np.add.at(log_odds, (first_groups[rows], second_groups[columns]), evidence)
    return log_odds + log_odds.T


def _compare_points(
    plane: GroundPlane, first: Floats, second: Floats, since: float, max_pair_count: float
) -> tuple[Integers, Integers, Floats]:
    """Return the rows in `first` and in `second` of simultaneous points, and the log-odds that each pair adds."""
    assert plane.homography
    frame_times, frames = np.unique(first[:, TIME], return_inverse=True)
    frame_seconds = float(np.median(np.diff(frame_times))) if len(frame_times) > 1 else 0.2
    pair_count = len(first) * len(second) / len(frame_times)
    stride = max(int(min(pair_count / max_pair_count + 1, _INDEPENDENT_POINT_SECONDS / frame_seconds)), 1)
    is_recent = first[:, TIME] >= max(since, plane.valid_since)
    kept = np.flatnonzero(is_recent & ((len(frame_times) - 1 - frames) % stride == 0))
    rows, columns, paired = pair_simultaneous_points(first[kept], second, plane.clock_offset)
    ratios = plane.homography.compute_likelihood_ratios(first[kept], rows, paired)
    # A point has one counterpart, so a match counts less when another person stands there too.
    matches = np.flatnonzero(ratios > 1)
    excess, counterparts = ratios[matches] - 1, columns[matches] * len(frame_times) + frames[kept[rows[matches]]]
    competing = sum(
        np.bincount(keys, excess)[keys] - excess for keys in (rows[matches], np.unique(counterparts, False, True)[1])
    )
    ratios[matches] /= np.sqrt(1 + competing)
    weight = min(stride * frame_seconds / _INDEPENDENT_POINT_SECONDS, 1)
    return kept[rows], columns, weight * np.log(np.maximum(ratios, MISMATCH_RATIO))


def _stack_points(snapshot: Snapshot, rows: list[int]) -> tuple[Floats, Integers]:
    """Return the points of the tracklets in `rows`, and the group of each point."""
    trajectories = [snapshot.trajectories[row] for row in rows]
    return np.concatenate(trajectories), snapshot.tracklets.groups[rows].repeat([len(one) for one in trajectories])
