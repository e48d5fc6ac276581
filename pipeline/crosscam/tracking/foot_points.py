"""Where on the ground each tracked person stands, and how sure that is."""

from dataclasses import replace

import numpy as np

from crosscam.common.arrays import Floats
from crosscam.detection.detections import compute_areas, compute_intersection_matrix
from crosscam.messages.types import MAX_FRAME_HEIGHTS, TrajectoryPoint
from crosscam.tracking.tracker import TrackedBox

_VISIBLE_ERROR, _HIDDEN_ERROR, _CUT_OFF_ERROR = 0.07, 0.25, 0.4
"""Standard deviations of a foot point's y, in box heights."""
_MIN_ASPECT, _USUAL_ASPECT = 1.6, 2.7
"""Height over width. A box that is squatter than the minimum does not show a whole standing person."""
_BORDER_FRACTION = 0.01
_LEG_FRACTION = 0.25


def locate_feet(boxes: list[TrackedBox], frame_size: tuple[int, int]) -> list[TrackedBox]:
    """Return `boxes`, each with its `point`."""
    if not boxes:
        return []
    corners, times = np.array([box.box for box in boxes], float), np.array([box.time for box in boxes])
    feet = _estimate_feet(corners, times, frame_size)
    velocities = np.array([box.velocity for box in boxes]) * (corners[:, 3:] - corners[:, 1:2]) / frame_size[0]
    rows = np.column_stack([feet[:, :3], velocities, feet[:, 3]]).clip(-MAX_FRAME_HEIGHTS, MAX_FRAME_HEIGHTS).tolist()
    return [replace(box, point=TrajectoryPoint(box.time, *row)) for box, row in zip(boxes, rows, strict=True)]


def _estimate_feet(boxes: Floats, times: Floats, frame_size: tuple[int, int]) -> Floats:
    """Return N × 4: x, y and the person's height in frame heights, and the error of y in the person's heights.

    Where the frame's bottom edge cuts a person off, the feet are placed below it by the usual aspect ratio.
    """
    frame_height, frame_width = frame_size
    left, top, right, bottom = boxes.T
    widths, heights, margin = right - left, bottom - top, _BORDER_FRACTION * frame_height
    legs = np.column_stack([left, bottom - _LEG_FRACTION * heights, right, bottom])
    is_in_front = (bottom > bottom[:, None]) & (times == times[:, None])
    covered = (compute_intersection_matrix(legs, boxes) * is_in_front).max(1, initial=0)
    is_hidden = (covered > 0.5 * compute_areas(legs)) | (heights < _MIN_ASPECT * widths)
    is_below = bottom > frame_height - margin
    is_cut_off = is_below | (left < margin) | (right > frame_width - margin)
    heights = np.where(is_below, np.maximum(heights, _USUAL_ASPECT * widths), heights)
    errors = np.where(is_cut_off, _CUT_OFF_ERROR, np.where(is_hidden, _HIDDEN_ERROR, _VISIBLE_ERROR))
    return np.column_stack([np.array([(left + right) / 2, top + heights, heights]).T / frame_height, errors])
