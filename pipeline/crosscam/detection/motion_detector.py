"""Motion detection by differencing against a reference image."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from crosscam.common.arrays import Booleans, Floats, Pixels

_MIN_THRESHOLD, _MAX_THRESHOLD = 7.0, 14.0
"""In luma levels. Between these bounds, the threshold is proportional to the camera's noise."""
_NOISE_FACTOR = 6.0
_MAX_GAIN = 1.25
_MIN_BLOB_CELLS = 4
_DILATION_KERNEL = np.ones((5, 3), np.uint8)


class MotionDetector:
    """Operates on a luma thumbnail of the frame. Its pixels are called cells, and boxes are in cells too.

    A cell's reference is its value when the detector last processed it, so slow motion accumulates.
    """

    def __init__(self, luma: Pixels) -> None:
        self._reference = self._current = luma.astype(np.float32)

    def compute_motion_mask(self, luma: Pixels) -> Booleans:
        """Return the cells that differ from the reference, after compensating for a small global gain change."""
        sample = np.s_[1::4, 1::4] if min(luma.shape) > 8 else np.s_[:, :]
        gain = _compute_median((self._reference[sample] + 1) / (luma[sample].astype(np.float32) + 1))
        self._current = luma * np.float32(min(max(gain, 1 / _MAX_GAIN), _MAX_GAIN))
        difference = cv2.absdiff(self._current, self._reference)
        return difference > min(
            max(_NOISE_FACTOR * _compute_median(difference[sample]), _MIN_THRESHOLD), _MAX_THRESHOLD
        )

    def update_reference(self, boxes: Floats) -> None:
        for box in boxes:
            self._reference[get_cell_slices(box)] = self._current[get_cell_slices(box)]


def find_blobs(motion_mask: Booleans) -> Floats:
    """Return the bounding box of each connected component that is large enough to be part of a person."""
    if np.count_nonzero(motion_mask) < _MIN_BLOB_CELLS:
        return np.zeros((0, 4))
    label_count, labels, stats, _ = cv2.connectedComponentsWithStats(
        cv2.dilate(motion_mask.view(np.uint8), _DILATION_KERNEL)
    )
    components = stats[np.bincount(labels[motion_mask], minlength=label_count) >= _MIN_BLOB_CELLS].astype(float)
    return np.hstack([components[:, :2], components[:, :2] + components[:, 2:4]])


def has_motion(motion_mask: Booleans, box: Floats) -> bool:
    return bool(np.count_nonzero(motion_mask[get_cell_slices(box)]) >= _MIN_BLOB_CELLS / 2)


def get_cell_slices(box: Floats) -> tuple[slice, slice]:
    left, top, right, bottom = (max(round(edge), 0) for edge in box.tolist())
    return np.s_[top:bottom, left:right]


def _compute_median(values: NDArray[Any]) -> float:
    return float(np.partition(values, values.size // 2, axis=None)[values.size // 2])  # a fifth of np.median's time
