"""Pairs of groups that cannot be one person, whatever they look like."""

import numpy as np

from crosscam.common.arrays import Integers
from crosscam.linking.scorer import IMPOSSIBLE, ClusterScorer, create_sum_scorer
from crosscam.linking.snapshot import Snapshot, TrackletTable
from crosscam.linking.trajectories import expand_ranges


def score_constraints(snapshot: Snapshot) -> ClusterScorer:
    """Forbid two tracks at once in one camera, transitions faster than the site file allows, and two pinned people."""
    table, is_pinned = snapshot.tracklets, [group.is_pinned for group in snapshot.groups]
    is_forbidden = np.outer(is_pinned, is_pinned)
    numbers = {camera: number for number, camera in enumerate(snapshot.cameras)}
    by_camera = table.cameras.argsort(kind="stable")
    rows = np.split(by_camera, np.searchsorted(table.cameras[by_camera], np.arange(1, len(numbers))))
    for camera, number in numbers.items():
        for other, seconds in snapshot.graph.topology.get_min_transition_seconds(camera).items():
            if other == camera and len(rows[number]) > 1:
                first, second = _find_close_pairs(table, rows[number], 0)
                is_conflict = table.tracks[first] != table.tracks[second]
            elif other > camera and other in numbers:
                both = np.concatenate([rows[number], rows[numbers[other]]])
                first, second = _find_close_pairs(table, both, seconds)
                is_conflict = table.cameras[first] != table.cameras[second]
            else:
                continue
            is_forbidden[table.groups[first[is_conflict]], table.groups[second[is_conflict]]] = True
    return create_sum_scorer(IMPOSSIBLE * (is_forbidden | is_forbidden.T))


def _find_close_pairs(table: TrackletTable, rows: Integers, max_gap_seconds: float) -> tuple[Integers, Integers]:
    """Return the pairs among `rows` whose intervals are at most `max_gap_seconds` apart."""
    rows = rows[table.starts[rows].argsort(kind="stable")]
    ends = np.searchsorted(table.starts[rows], table.ends[rows] + max_gap_seconds, "right")
    first, second = expand_ranges(np.arange(1, len(rows) + 1), ends)
    return rows[first], rows[second]
