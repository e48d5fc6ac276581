"""Filtering of detections by a camera's ignored zones."""

from collections.abc import Sequence

import cv2
import numpy as np

from crosscam.config.site import Zone
from crosscam.detection.detections import Detections
from crosscam.inference.runner import Size


def remove_ignored_detections(zones: Sequence[Zone], detections: Detections, frame_size: Size) -> Detections:
    """Return the detections whose bottom centre lies outside all `zones`."""
    if not zones:
        return detections
    height, width = frame_size
    polygons = [np.array(zone, np.float32) for zone in zones]
    kept_rows = [
        row
        for row, (left, _, right, bottom) in enumerate(detections.boxes.tolist())
        if all(
            cv2.pointPolygonTest(zone, ((left + right) / 2 / width, bottom / height), False) < 0 for zone in polygons
        )
    ]
    return Detections(detections.boxes[kept_rows], detections.scores[kept_rows])
