"""Comparing the boxes of tracklets from different analyses of one recording.

A path is an array with one row per box: the frame number, then left, top, right and bottom in full-resolution pixels.
Neither depends on the detector, on `fps` or on the recording's start time.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from crosscam.common.arrays import Floats

_MIN_IOU = 0.4
_MIN_MATCHED_FRAMES = 10
"""Two people who cross can share a position for a few frames. A shorter path must match for half of its length."""


def encode_path(path: Floats) -> bytes:
    return np.asarray(path, "<f8").tobytes()


def decode_path(content: bytes) -> Floats:
    return np.frombuffer(content, "<f8").reshape(-1, 5)


def compute_path_overlaps(references: Sequence[Floats], candidates: Mapping[int, Floats]) -> dict[int, float]:
    """Return, for each candidate that follows a reference path, the sum over its frames of the IoU with those paths.

    `candidates` are all tracklets of one analysis. In each frame, a reference box matches only the nearest of them.
    """
    ids = list(candidates)
    spans = np.array([path[[0, -1], 0] for path in candidates.values()]).reshape(-1, 2)
    overlaps: dict[int, Floats] = {}
    for reference in references:
        frames = np.arange(reference[0, 0], reference[-1, 0] + 1)
        indices = np.flatnonzero((spans[:, 0] <= frames[-1]) & (spans[:, 1] >= frames[0]))
        if not len(indices):
            continue
        boxes = _interpolate_boxes(reference, frames)
        is_shared = (spans[indices, :1] <= frames) & (frames <= spans[indices, 1:])
        ious = is_shared * [_compute_ious(boxes, _interpolate_boxes(candidates[ids[i]], frames)) for i in indices]
        is_match = ious >= np.maximum(ious.max(0), _MIN_IOU)
        for row, index in enumerate(indices):
            first_frame, last_frame = spans[index]
            frame_count = int(last_frame - first_frame) + 1
            min_count = max(is_shared[row].sum() / 2, min(_MIN_MATCHED_FRAMES, min(frame_count, len(frames)) / 2))
            if is_match[row].sum() >= min_count:
                best_ious = overlaps.setdefault(ids[index], np.zeros(frame_count))
                np.maximum.at(best_ious, (frames[is_match[row]] - first_frame).astype(int), ious[row, is_match[row]])
    return {candidate_id: float(best_ious.sum()) for candidate_id, best_ious in overlaps.items()}


def _interpolate_boxes(path: Floats, frames: Floats) -> Floats:
    return np.column_stack([np.interp(frames, path[:, 0], side) for side in path.T[1:]])


def _compute_ious(first: Floats, second: Floats) -> Floats:
    """Return the intersection over union of each box in `first` with the box in the same row of `second`."""
    sizes = np.minimum(first[:, 2:], second[:, 2:]) - np.maximum(first[:, :2], second[:, :2])
    intersections = sizes.clip(0).prod(1)
    areas = (first[:, 2:] - first[:, :2]).prod(1) + (second[:, 2:] - second[:, :2]).prod(1)
    return intersections / (areas - intersections + 1e-9)
