"""The detections of one frame, and box geometry."""

from dataclasses import dataclass

import numpy as np

from crosscam.common.arrays import Booleans, Floats

MIN_BOX_AREA_PIXELS = 4


@dataclass(frozen=True)
class Detections:
    boxes: Floats
    """N × (left, top, right, bottom), in frame pixels."""
    scores: Floats

    @property
    def heights(self) -> Floats:
        return self.boxes[:, 3] - self.boxes[:, 1]

    def select(self, mask: Booleans) -> "Detections":
        return Detections(self.boxes[mask], self.scores[mask])

    def concatenate(self, other: "Detections") -> "Detections":
        return Detections(np.vstack([self.boxes, other.boxes]), np.concatenate([self.scores, other.scores]))


NO_DETECTIONS = Detections(np.zeros((0, 4)), np.zeros(0))


def compute_areas(boxes: Floats) -> Floats:
    return (boxes[..., 2:] - boxes[..., :2]).clip(0).prod(-1)


def compute_intersection_matrix(first: Floats, second: Floats) -> Floats:
    """Return the intersection area of each box in `first` (rows) with each box in `second` (columns)."""
    corners = np.maximum(first[:, None, :2], second[:, :2]), np.minimum(first[:, None, 2:], second[:, 2:])
    return compute_areas(np.concatenate(corners, -1))


def compute_iou_matrix(first: Floats, second: Floats) -> Floats:
    """Return the intersection over union of each box in `first` (rows) with each box in `second` (columns)."""
    intersections = compute_intersection_matrix(first, second)
    return intersections / (compute_areas(first)[:, None] + compute_areas(second) - intersections + 1e-9)
