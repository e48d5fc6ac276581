"""The prior odds of a link: from the transitions between cameras and zones, and from how many people are around."""

import numpy as np

from crosscam.common.arrays import Floats, Integers
from crosscam.linking.scorer import Clusters, ClusterScorer, sum_pairs
from crosscam.linking.snapshot import Snapshot, TrackletTable
from crosscam.linking.transitions import BIN_SECONDS, find_gap_bins

_EXPONENT = 4
"""Clusters take a soft maximum over their groups: the p-norm of the odds."""
_MIN_GALLERY_SECONDS = 60
_MIN_NEW_FRACTION = 0.15
_RARE_RETURN_PROBABILITY = 0.05


def score_prior(snapshot: Snapshot) -> ClusterScorer:
    """Divide the odds of a transition that takes this long among the people who could have made it."""
    intervals = _merge_by_camera(snapshot.tracklets, len(snapshot.cameras))
    gaps = intervals.starts - intervals.ends[:, None]
    bins = find_gap_bins(np.maximum(gaps, gaps.T))
    cells = intervals.cameras[:, None], intervals.cameras, bins
    probabilities = snapshot.graph.get_transition_probabilities(snapshot.cameras, snapshot.site_camera_count)
    new_fractions = np.maximum(1 - probabilities.sum(2, keepdims=True), _MIN_NEW_FRACTION)
    person_counts = np.sqrt(np.outer(snapshot.person_counts, snapshot.person_counts))[:, :, None]
    person_counts[np.diag_indices(len(person_counts))] /= 2  # within a camera, a transition has one direction
    time_fractions = np.minimum(BIN_SECONDS / max(snapshot.gallery_seconds, _MIN_GALLERY_SECONDS), 1)
    interval_odds = (probabilities / new_fractions / np.maximum(person_counts * time_fractions, 1))[cells]
    interval_odds *= _compute_zone_ratios(snapshot, intervals, gaps, bins)
    return_ratios = (cells[0] == cells[1]) * probabilities[cells] / _RARE_RETURN_PROBABILITY
    firsts = np.searchsorted(intervals.groups, np.arange(len(snapshot.groups)))
    odds, returns = (
        np.maximum.reduceat(np.maximum.reduceat(values, firsts, 0), firsts, 1) ** _EXPONENT
        for values in (interval_odds, return_ratios)
    )

    def score_clusters(first: Clusters, second: Clusters) -> Floats:
        # Clusters that share a camera also need a return to it, which some cameras hardly ever see.
        ratios = sum_pairs(returns, first, second)
        return np.log(sum_pairs(odds, first, second) * np.where(ratios > 0, ratios.clip(max=1), 1) + 1e-300) / _EXPONENT

    return score_clusters


def _merge_by_camera(table: TrackletTable, camera_count: int) -> TrackletTable:
    """Return one row for each group in each camera, from the start of its first tracklet to the end of its last."""
    keys = table.groups * camera_count + table.cameras
    by_start, by_end = np.lexsort((table.starts, keys)), np.lexsort((-table.ends, keys))
    is_first = np.concatenate([[True], keys[by_start[1:]] != keys[by_start[:-1]]])
    lasts = by_end[is_first]
    merged = TrackletTable._make(column[by_start[is_first]] for column in table)
    return merged._replace(ends=table.ends[lasts], exit_zones=table.exit_zones[lasts])


def _compute_zone_ratios(snapshot: Snapshot, intervals: TrackletTable, gaps: Floats, bins: Integers) -> Floats:
    """`gaps[i, j]` is the time from the end of row i of `intervals` to the start of row j."""
    ratios, numbers = np.ones(gaps.shape), {camera: number for number, camera in enumerate(snapshot.cameras)}
    for origin, number in numbers.items():
        tables = snapshot.graph.zones.ratios.get(origin, {})
        for destination in tables.keys() & numbers.keys():
            rows, columns = np.ix_(intervals.cameras == number, intervals.cameras == numbers[destination])
            learned = tables[destination][
                intervals.exit_zones[rows], intervals.entry_zones[columns], bins[rows, columns]
            ]
            ratios[rows, columns] = np.where(gaps[rows, columns] > 0, learned, 1)
    return ratios * ratios.T
