import numpy as np

from crosscam.tracking.tracker import TrackedBox
from crosscam.tracking.updates import TrackUpdater
from people import create_observation


def list_updates(box_times, crop_times_and_starts, frame_count):
    updater, updates = TrackUpdater(), []
    for time in range(frame_count):
        boxes = [TrackedBox(1, time, time, np.zeros(4), 1, 0, False, np.zeros(2))] * (time in box_times)
        crops = [
            create_observation(1, "door", 1, time, since)
            for crop_time, since in crop_times_and_starts
            if crop_time == time
        ]
        updates += updater.add_frame("door", time, boxes, crops)
    return [(update.since, update.time) for update in updates + updater.flush()]


def test_track_without_crops_is_reported_periodically_and_at_its_last_box():
    assert list_updates(range(8), [(0, 0)], 12) == [(0, 3), (0, 6), (0, 7)]


def test_flush_reports_track_that_is_in_the_last_frame():
    assert list_updates(range(3), [(0, 0)], 3) == [(0, 2)]


def test_tracklet_ends_where_next_tracklet_of_track_starts():
    assert list_updates(range(4), [(0, 0), (3, 1)], 4) == [(0, 1)]
