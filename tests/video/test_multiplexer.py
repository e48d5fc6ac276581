import threading
import time
from contextlib import closing

import numpy as np
import pytest

from crosscam.config.site import CameraSettings
from crosscam.errors import CrosscamError
from crosscam.video.cameras import open_camera
from crosscam.video.frame import Frame
from crosscam.video.image import FrameImage
from crosscam.video.multiplexer import FrameMultiplexer
from footage import find_free_port, wait_until, write_video


class FakeReader:
    def __init__(self, name, fps, frame_count, is_live=False, failure=None):
        self.name, self.fps, self.frame_count, self.is_live, self.failure = name, fps, frame_count, is_live, failure
        self.read_count = 0

    def read_frames(self, state):
        for self.read_count in range(1, self.frame_count + 1):  # noqa: B020
            yield Frame(
                self.name, self.read_count, (self.read_count - 1) / self.fps, FrameImage(np.zeros((2, 2, 3), np.uint8))
            )
        if self.failure:
            raise self.failure


def create_multiplexer(*cameras):
    return closing(FrameMultiplexer(cameras, 5, time.time, threading.Event()))


def read_all_frames(multiplexer):
    return [frame for batch in iter(lambda: multiplexer.read_batch(3), []) for frame in batch]


def test_recordings_are_merged_in_capture_order_at_analysis_rate():
    with create_multiplexer(FakeReader("a", 25, 100), FakeReader("b", 7, 14), FakeReader("c", 2, 8)) as multiplexer:
        frames = read_all_frames(multiplexer)
    assert [(frame.time, frame.camera) for frame in frames] == sorted((frame.time, frame.camera) for frame in frames)
    assert [sum(frame.camera == name for frame in frames) for name in "abc"] == [20, 10, 8]
    assert multiplexer.footage_seconds == pytest.approx(10)


def test_full_queue_blocks_recording_and_drops_oldest_live_frames():
    recording, live = FakeReader("file", 5, 50), FakeReader("live", 5, 50, is_live=True)
    with create_multiplexer(recording, live) as multiplexer:
        wait_until(lambda: multiplexer.dropped_counts["live"] == 48)
        assert recording.read_count <= 3
        frames = read_all_frames(multiplexer)
    assert [frame.number for frame in frames if frame.camera == "live"] == [49, 50]
    assert [frame.number for frame in frames if frame.camera == "file"] == list(range(1, 51))


def test_reader_failure_is_recorded_and_other_readers_continue():
    failure = CrosscamError("broken")
    with create_multiplexer(FakeReader("a", 5, 2, failure=failure), FakeReader("b", 5, 10)) as multiplexer:
        assert len(read_all_frames(multiplexer)) == 12
    assert multiplexer.failure is failure


def test_open_ended_multiplexer_adds_and_removes_readers(tmp_path):
    zone = [(0, 0), (1, 0), (1, 1)]
    door = CameraSettings(source=write_video(tmp_path / "door.mp4", 60), ignore=[zone])
    all_frames = list(open_camera(door, lambda: 0.0, 0).read_frames())
    with closing(FrameMultiplexer([], 5, lambda: 103.0, threading.Event(), is_open_ended=True)) as multiplexer:
        for start, number in ((103, 1), (100, 31)):  # the second was started by another worker 3 s ago
            multiplexer.add_reader(open_camera(door, lambda: 103.0, start))
            (frame,) = multiplexer.read_batch(5)
            assert (frame.number, frame.time, frame.size, frame.ignored_zones) == (number, 103, (48, 64), (zone,))
            assert (frame.to_rgb() == all_frames[number - 1].to_rgb()).all()
            health = multiplexer.get_health()["door"]
            assert (health.state, health.frames, health.last_frame) == ("live", 1, 103)
            with pytest.raises(CrosscamError, match="already"):
                multiplexer.add_reader(open_camera(door, time.time, 0))
            multiplexer.remove_reader("door")
            assert multiplexer.get_health() == {}


def test_unopenable_camera_reports_cause_and_removal_ends_its_threads(tmp_path):
    sources = {"absent": f"rtsp://user:hunter2@127.0.0.1:{find_free_port()}/door", "missing": tmp_path / "a.mp4"}
    with closing(FrameMultiplexer([], 5, time.time, threading.Event(), is_open_ended=True)) as multiplexer:
        for name, source in sources.items():
            multiplexer.add_reader(open_camera(CameraSettings(name=name, source=source), time.time, 0))
        wait_until(lambda: all(health.problem for health in multiplexer.get_health().values()))
        absent, missing = multiplexer.get_health().values()
        multiplexer.remove_reader("absent")
        wait_until(lambda: not [thread for thread in threading.enumerate() if thread.name.endswith(" absent")], 10)
    assert (absent.state, missing.state) == ("reconnecting", "failed")
    assert "Connection refused" in absent.problem
    assert "hunter2" not in absent.problem
    assert "does not exist" in missing.problem


def test_live_cameras_are_served_round_robin_regardless_of_capture_time():
    with create_multiplexer(
        FakeReader("early", 5, 10, is_live=True), FakeReader("late", 5, 50, is_live=True)
    ) as multiplexer:
        wait_until(lambda: all(health.state == "ended" for health in multiplexer.get_health().values()))
        assert [frame.camera for frame in read_all_frames(multiplexer)] == ["early", "late"] * 2
