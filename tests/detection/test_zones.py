import numpy as np

from crosscam.detection.detections import Detections
from crosscam.detection.zones import remove_ignored_detections


def test_ignored_zone_removes_boxes_by_bottom_centre():
    detections = Detections(
        np.array([[10.0, 10, 30, 40], [10, 10, 30, 90], [150, 10, 170, 40]]), np.array([0.5, 0.6, 0.7])
    )
    top_left = [(0, 0), (0.5, 0), (0.5, 0.5), (0, 0.5)]
    assert remove_ignored_detections([top_left], detections, (100, 200)).scores.tolist() == [0.6, 0.7]
