import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crosscam.detection.detections import Detections, compute_intersection_matrix
from crosscam.detection.mosaic import Regions, pack_regions

FRAME_SIZE = 360, 640


@given(st.lists(st.tuples(st.integers(20, 100), st.integers(20, 200), st.floats(0.5, 1)), min_size=1, max_size=6))
def test_packed_regions_are_disjoint_and_boxes_round_trip(shapes):
    boxes = np.array([[100 * n, 50, 100 * n + width, 50 + height] for n, (width, height, _) in enumerate(shapes)])
    mosaic = pack_regions(Regions(boxes, np.array(shapes)[:, 2], np.ones(len(boxes), bool)), FRAME_SIZE, 10**6)
    assert np.count_nonzero(compute_intersection_matrix(mosaic.canvas_boxes, mosaic.canvas_boxes)) == len(boxes)
    marked = np.zeros((*FRAME_SIZE, 3), np.uint8)
    for index, (left, top, right, bottom) in enumerate(boxes):
        marked[top + 4 : bottom - 4, left + 4 : right - 4, index % 3] = 255
    canvas, canvas_detections = mosaic.compose_canvas(marked), []
    for index, (left, top, right, bottom) in enumerate(mosaic.canvas_boxes):
        rows, columns = np.nonzero(canvas[top:bottom, left:right, index % 3] > 127)
        canvas_detections.append(
            [left + columns.min(), top + rows.min(), left + columns.max() + 1, top + rows.max() + 1]
        )
    results, is_truncated = mosaic.restore_detections(
        Detections(np.array(canvas_detections, float), np.ones(len(canvas_detections))), FRAME_SIZE
    )
    assert results.boxes == pytest.approx(boxes + np.array([4, 4, -4, -4]), abs=2)
    assert not is_truncated.any()
