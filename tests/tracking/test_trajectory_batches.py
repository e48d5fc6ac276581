import numpy as np

from crosscam.messages.types import TrajectoryPoint
from crosscam.tracking.tracker import TrackedBox
from crosscam.tracking.trajectory_batches import TrajectoryBatcher


def create_box(track, time, is_crossing=False):
    point = TrajectoryPoint(time, 0.5, 0.5, 0.2, 0, 0, 0.07)
    return TrackedBox(track, 1, time, np.array([0, 0, 40, 100]), 0.9, 0, is_crossing, np.zeros(2), point)


def list_points(batches):
    return [(batch.camera, track, point.time) for batch in batches for track, point in batch.points]


def test_batches_hold_each_point_of_their_camera_once():
    batcher, batches, times = TrajectoryBatcher(), {"door": [], "hall": []}, np.arange(25) / 25
    for time in times:
        for track, camera in enumerate(batches):
            batches[camera] += batcher.add_frame(camera, time, [create_box(track, time)])
    for track, camera in enumerate(batches):
        assert len(batches[camera]) == 2
        assert list_points(batches[camera] + batcher.add_frame(camera, 2, [])) == [(camera, track, t) for t in times]
        assert batcher.add_frame(camera, 3, []) == []


def test_boxes_in_crossing_are_omitted():
    batcher = TrajectoryBatcher()
    batcher.add_frame("door", 0, [create_box(1, 0, is_crossing=True), create_box(2, 0)])
    assert list_points(batcher.add_frame("door", 1, [])) == [("door", 2, 0)]


def test_backward_clock_step_does_not_delay_batch():
    batcher = TrajectoryBatcher()
    batcher.add_frame("door", 100, [create_box(1, 100)])
    assert batcher.add_frame("door", 10, [create_box(1, 10)])
