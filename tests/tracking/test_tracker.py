import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from crosscam.config.site import TrackerSettings
from crosscam.detection.detections import Detections
from crosscam.tracking.tracker import Tracker


def create_detection(x, score=0.9):
    return [x, 50, x + 40, 150, score]


def track_scene(get_detections, seconds, fps=5):
    tracker, boxes = Tracker(TrackerSettings()), []
    for frame in range(round(seconds * fps)):
        rows = np.array(get_detections(frame / fps), float).reshape(-1, 5)
        boxes += tracker.update(frame + 1, frame / fps, Detections(rows[:, :4], rows[:, 4]))
    return boxes


@pytest.mark.parametrize("fps", [2, 5, 25])
def test_moving_box_is_one_track_from_first_frame_at_any_rate(fps):
    boxes = track_scene(lambda time: [create_detection(80 * time)], 4, fps)
    assert [(box.track, box.frame) for box in boxes] == [(1, frame) for frame in range(1, 4 * fps + 1)]


@pytest.mark.parametrize("fps", [5, 25])
@pytest.mark.parametrize(("gap_seconds", "track_count"), [(1.0, 1), (2.0, 2)])
def test_lost_track_timeout_is_independent_of_frame_rate(fps, gap_seconds, track_count):
    boxes = track_scene(lambda time: [] if 2 < time < 2 + gap_seconds else [create_detection(60 * time)], 6, fps)
    assert len({box.track for box in boxes}) == track_count


def test_crossing_keeps_track_ids_and_is_flagged():
    boxes = track_scene(lambda time: [create_detection(60 * time), create_detection(300 - 60 * time)], 5)
    first = [box for box in boxes if box.track == 1]
    assert [box.box[0] for box in first] == pytest.approx(12 * np.arange(25))
    assert [box.time for box in first if box.is_crossing] == pytest.approx([2.4, 2.6])


def test_single_frame_or_low_score_detection_starts_no_track():
    assert track_scene(lambda time: [create_detection(0, score=0.2)] + [create_detection(200)] * (time == 1), 3) == []


def test_low_score_detection_continues_track():
    assert len(track_scene(lambda time: [create_detection(30 * time, 0.9 if time < 1 else 0.2)], 4)) == 20


@example([[(0, 0.9), (100, 0.9)]] * 3)
@given(st.lists(st.lists(st.tuples(st.integers(0, 200), st.floats(0.1, 1)), max_size=5), min_size=1, max_size=15))
def test_track_reports_at_most_one_input_detection_per_frame(frames):
    boxes = track_scene(lambda time: [create_detection(*row) for row in frames[round(5 * time)]], len(frames) / 5)
    assert len({(box.track, box.frame) for box in boxes}) == len(boxes)
    assert all((box.box[0], box.score) in frames[box.frame - 1] for box in boxes)


def test_mostly_occluded_box_is_flagged_as_crossing_despite_low_iou():
    boxes = track_scene(lambda time: [[100, 0, 200, 300, 0.9], [170, 20, 210, 120, 0.9]], 1)
    assert {(box.box[0], box.is_crossing) for box in boxes} == {(100, False), (170, True)}
