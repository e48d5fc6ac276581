"""IDF1 (Ristani et al., 2016), HOTA (Luiten et al., 2021) and the CLEAR MOT errors (Bernardin and Stiefelhagen, 2008).

TrackEval, the reference, needs the OpenCV build with a GUI, which would replace ours. The tests compare with it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from crosscam.common.arrays import Floats, Integers

_MIN_MATCH_IOU = 0.5
_HOTA_THRESHOLDS = np.arange(0.05, 0.99, 0.05)
_EPSILON = 1e-9
_CONTINUATION_BONUS = 1000  # exceeds any sum of IoUs, so that a match of the previous frame takes priority


class FrameIous(NamedTuple):
    """The boxes of one frame of one camera. True and predicted identities are each numbered from zero."""

    camera_index: int
    true_identities: Integers
    predicted_identities: Integers
    ious: Floats
    """True boxes × predicted boxes."""


class HotaScores(NamedTuple):
    """Fractions, each averaged over the IoU thresholds 0.05 to 0.95."""

    hota: float
    detection_accuracy: float
    association_accuracy: float


class ClearCounts(NamedTuple):
    true_box_count: int
    false_negative_count: int
    false_positive_count: int
    switch_count: int

    @property
    def mota(self) -> float:
        """A fraction of at most 1, which may be negative. As in TrackEval, it is 0 without true boxes."""
        error_count = self.false_negative_count + self.false_positive_count + self.switch_count
        return 1 - error_count / self.true_box_count if self.true_box_count else 0.0


def match_boxes(ious: Floats, bonus: Floats | float = 0.0) -> tuple[Integers, Integers]:
    """Return the rows and columns that maximise the sum of IoU and `bonus`, among pairs with an IoU of 0.5 or more."""
    gains = (ious + bonus) * (ious >= _MIN_MATCH_IOU - _EPSILON)
    rows, columns = linear_sum_assignment(gains, maximize=True)
    is_match = gains[rows, columns] > 0
    return rows[is_match], columns[is_match]


def count_boxes(frames: Sequence[FrameIous]) -> tuple[Integers, Integers]:
    """Return the number of boxes of each true identity, and of each predicted identity."""
    return (
        np.bincount(np.concatenate([frame.true_identities for frame in frames]), minlength=1),
        np.bincount(np.concatenate([frame.predicted_identities for frame in frames]), minlength=1),
    )


def compute_idf1(frames: Sequence[FrameIous]) -> float:
    true_counts, predicted_counts = count_boxes(frames)
    match_counts = np.zeros((len(true_counts), len(predicted_counts)))
    for frame in frames:
        is_match = frame.ious >= _MIN_MATCH_IOU - _EPSILON
        match_counts[np.ix_(frame.true_identities, frame.predicted_identities)] += is_match
    true_positive_count = match_counts[linear_sum_assignment(match_counts, maximize=True)].sum()
    return float(2 * true_positive_count / max(true_counts.sum() + predicted_counts.sum(), 1))


def compute_hota(frames: Sequence[FrameIous]) -> HotaScores:
    true_counts, predicted_counts = count_boxes(frames)
    pair_box_counts, box_count = true_counts[:, None] + predicted_counts, true_counts.sum() + predicted_counts.sum()
    soft_match_counts = np.zeros(pair_box_counts.shape)
    for frame in frames:
        union = np.maximum(frame.ious.sum(0) + frame.ious.sum(1, keepdims=True) - frame.ious, _EPSILON)
        soft_match_counts[np.ix_(frame.true_identities, frame.predicted_identities)] += frame.ious / union
    alignment = soft_match_counts / np.maximum(pair_box_counts - soft_match_counts, _EPSILON)
    matches = []
    for frame in frames:
        gains = alignment[np.ix_(frame.true_identities, frame.predicted_identities)] * frame.ious
        rows, columns = linear_sum_assignment(gains, maximize=True)
        matches.append((frame.true_identities[rows], frame.predicted_identities[columns], frame.ious[rows, columns]))
    true_identities, predicted_identities, ious = map(np.concatenate, zip(*matches, strict=True))
    scores = []
    for threshold in _HOTA_THRESHOLDS:
        match_counts, is_match = np.zeros(pair_box_counts.shape), ious >= threshold - _EPSILON
        np.add.at(match_counts, (true_identities[is_match], predicted_identities[is_match]), 1)
        true_positive_count = match_counts.sum()
        detection_accuracy = true_positive_count / max(box_count - true_positive_count, 1)
        association_sum = (match_counts**2 / np.maximum(pair_box_counts - match_counts, 1)).sum()
        association_accuracy = association_sum / max(true_positive_count, 1)
        scores.append((np.sqrt(detection_accuracy * association_accuracy), detection_accuracy, association_accuracy))
    return HotaScores(*np.mean(scores, axis=0).tolist())


def count_clear_errors(frames: Sequence[FrameIous]) -> ClearCounts:
    """Count the errors of one camera's `frames`, which must be in time order.

    A switch is a match to another predicted identity than in the true identity's last match, however long ago.
    """
    true_counts, predicted_counts = count_boxes(frames)
    last_matches, previous_frame_matches = np.full((2, len(true_counts)), -1)
    match_count = switch_count = 0
    for frame in frames:
        if not frame.ious.size:  # as in TrackEval, such a frame does not interrupt the previous frame's matches
            continue
        is_continued = previous_frame_matches[frame.true_identities, None] == frame.predicted_identities
        rows, columns = match_boxes(frame.ious, _CONTINUATION_BONUS * is_continued)
        true_identities, predicted_identities = frame.true_identities[rows], frame.predicted_identities[columns]
        previous_identities = last_matches[true_identities]
        switch_count += int(np.sum((previous_identities >= 0) & (previous_identities != predicted_identities)))
        match_count += len(rows)
        previous_frame_matches[:] = -1
        last_matches[true_identities] = previous_frame_matches[true_identities] = predicted_identities
    true_box_count, predicted_box_count = int(true_counts.sum()), int(predicted_counts.sum())
    return ClearCounts(true_box_count, true_box_count - match_count, predicted_box_count - match_count, switch_count)


def compute_link_scores(frames: Sequence[FrameIous], camera_count: int) -> tuple[float, float]:
    """Return the precision and recall of "same identity" over all pairs of matched boxes in different cameras."""
    match_counts = np.zeros((camera_count, *map(len, count_boxes(frames))))
    for frame in frames:
        rows, columns = match_boxes(frame.ious)
        match_counts[frame.camera_index, frame.true_identities[rows], frame.predicted_identities[columns]] += 1

    def count_cross_camera_pairs(counts: Floats) -> float:
        return float((counts.sum(0) ** 2 - (counts**2).sum(0)).sum())

    correct_count = count_cross_camera_pairs(match_counts)
    predicted_count, true_count = (count_cross_camera_pairs(match_counts.sum(axis)) for axis in (1, 2))
    return correct_count / max(predicted_count, 1), correct_count / max(true_count, 1)
