import threading
import time
from contextlib import closing, contextmanager

import numpy as np
import pytest

from crosscam.config.site import CameraSettings
from crosscam.video import opening
from crosscam.video.cameras import open_camera, open_cameras
from crosscam.video.multiplexer import FrameMultiplexer
from crosscam.video.reader_state import ReaderState
from footage import PASSWORD, RtspPublisher, find_free_port, run_rtsp_camera, run_rtsp_server, wait_until, write_video


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("video") / "a.mp4", size=(96, 128))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with run_rtsp_server(tmp_path_factory.mktemp("server")) as url:
        yield url


@contextmanager
def collect_frames(**sources):
    """Yield the multiplexer, and for each camera a list to which its frames are appended."""
    cameras = [CameraSettings(name=name, source=source) for name, source in sources.items()]
    multiplexer, frames = (
        FrameMultiplexer(open_cameras(cameras, time.time), 5, time.time, threading.Event()),
        {name: [] for name in sources},
    )

    def consume_frames():
        for (frame,) in iter(lambda: multiplexer.read_batch(1), []):
            frames[frame.camera].append(frame)

    consumer = threading.Thread(target=consume_frames)
    with closing(multiplexer):
        consumer.start()
        yield multiplexer, *frames.values()
    consumer.join()
    for camera_frames in filter(None, frames.values()):
        assert (np.diff([(frame.time, frame.number) for frame in camera_frames], axis=0) > 0).all()


def wait_for_frames(frames, count=3):
    """Wait for `count` more frames, and return the last of them."""
    expected_count = len(frames) + count
    wait_until(lambda: len(frames) >= expected_count, 30)
    return frames[expected_count - 1]


@pytest.mark.parametrize("transport", ["tcp", "udp"])
def test_each_codec_is_decoded_over_each_transport(video, tmp_path, transport):
    with (
        run_rtsp_server(tmp_path, transport=transport) as url,
        RtspPublisher(video, f"{url}/h264", "libx264", transport),
        RtspPublisher(video, f"{url}/h265", "libx265", transport),
        RtspPublisher(video, f"{url}/mjpeg", "mjpeg", transport),
        collect_frames(**{name: f"{url}/{name}" for name in ("h264", "h265", "mjpeg")}) as (multiplexer, *cameras),
    ):
        wait_until(lambda: all(len(frames) >= 10 for frames in cameras), 30)
        assert [(health.state, health.reconnects) for health in multiplexer.get_health().values()] == [("live", 0)] * 3
    for frames in cameras:
        assert frames[-1].to_rgb().shape == (96, 128, 3)
        assert frames[-1].to_rgb().std() < 5 < np.ptp([frame.to_rgb().mean() for frame in frames])
        numbers = np.array([frame.number for frame in frames])
        assert np.median(numbers[2:] - numbers[:-2]) == 4  # two steps, as jitter at a slot boundary gives 1 and 3


def test_receiver_connects_to_late_or_restarted_camera(video, tmp_path, caplog):
    port = find_free_port()
    with collect_frames(door=f"rtsp://viewer:{PASSWORD}@127.0.0.1:{port}/door") as (multiplexer, frames):
        for _ in range(2):
            wait_until(lambda: multiplexer.get_health()["door"].state == "reconnecting", 30)
            before = time.time()
            with run_rtsp_camera(video, tmp_path, port):
                assert before < wait_for_frames(frames).time < time.time()
                health = multiplexer.get_health()["door"]
                assert (health.state, health.problem) == ("live", None)
    assert health.reconnects >= 2
    assert "Connection refused" in caplog.text
    assert PASSWORD[:4] not in caplog.text


def test_wrong_password_is_reported_and_redacted(server):
    with collect_frames(door=f"{server}/door".replace(PASSWORD, "hunter2")) as (multiplexer, _):
        problem = wait_until(lambda: multiplexer.get_health()["door"].problem, 30)
    assert "401" in problem
    assert "hunter2" not in problem


def test_stalled_camera_reconnects_without_blocking_others(video, server, monkeypatch, caplog):
    monkeypatch.setattr(opening, "_READ_TIMEOUT_SECONDS", 1.5)
    with (
        RtspPublisher(video, f"{server}/stall") as publisher,
        RtspPublisher(video, f"{server}/hall"),
        collect_frames(door=f"{server}/stall", hall=f"{server}/hall") as (multiplexer, door, hall),
    ):
        wait_for_frames(door)
        publisher.is_stalled, before = True, len(hall)
        assert wait_until(lambda: multiplexer.get_health()["door"].problem, 30) == "the stream stalled"
        assert len(hall) > before + 2
        publisher.is_stalled = False
        wait_for_frames(door)
        assert multiplexer.get_health()["door"].reconnects
    assert "door: the stream stalled" in caplog.text


@pytest.mark.parametrize("codec", ["libx264", "libx265"])
def test_reader_survives_resolution_change_corruption_and_timestamp_jump(video, server, codec):
    with (
        RtspPublisher(video, f"{server}/{codec}", codec) as publisher,
        collect_frames(door=f"{server}/{codec}") as (multiplexer, frames),
    ):
        wait_for_frames(frames, 1)
        publisher.size = 128, 192
        wait_until(lambda: frames[-1].size == (128, 192), 30)
        assert frames[-1].to_rgb().shape == (128, 192, 3)
        publisher.is_corrupting = True
        wait_until(lambda: multiplexer.get_health()["door"].damaged, 30)
        publisher.is_corrupting, publisher.jump_seconds, before = False, 3600, time.time()
        assert before - 1 < wait_for_frames(frames, 5).time < time.time()
        assert frames[-1].to_rgb().std() < 5


@pytest.mark.parametrize(("codec", "stall_seconds"), [("libx264", 2), ("libx264", 2.25), ("libx265", 2)])
def test_slow_decoder_drops_backlog_and_resumes_at_key_frame(video, server, codec, stall_seconds):
    """Two durations are used, because the end of one backlog can coincide with a key frame."""
    state = ReaderState(fps=5)
    with RtspPublisher(video, f"{server}/slow-{codec}-{stall_seconds}", codec):
        camera = open_camera(CameraSettings(source=f"{server}/slow-{codec}-{stall_seconds}"), time.time, 0)
        with closing(camera.read_frames(state)) as frames:
            before = next(frames)
            time.sleep(stall_seconds)
            resumed_frame = next(frames)
    assert 10 <= resumed_frame.number - before.number < 60
    assert resumed_frame.image._frame.key_frame
    assert resumed_frame.to_rgb().std() < 5
    assert state.dropped_count >= 4
    assert not state.damaged_count
