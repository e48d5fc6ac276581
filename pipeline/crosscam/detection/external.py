"""Boxes that were detected outside Crosscam."""

import numpy as np

from crosscam.common.arrays import Integers
from crosscam.detection.detections import MIN_BOX_AREA_PIXELS, Detections, compute_areas
from crosscam.inference.runner import Size


def select_trackable(detections: Detections, frame_size: Size, min_score: float) -> tuple[Detections, Integers]:
    """Clip the boxes to the frame. Return those that are visible and reach `min_score`, and their row indices."""
    boxes = detections.boxes.clip(0, np.tile(frame_size[::-1], 2))
    is_kept = (detections.scores >= min_score) & (compute_areas(boxes) >= MIN_BOX_AREA_PIXELS)
    return Detections(boxes, detections.scores).select(is_kept), np.flatnonzero(is_kept)
