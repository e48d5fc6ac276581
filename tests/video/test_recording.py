import itertools
import threading
import time
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crosscam.config.site import CameraSettings
from crosscam.errors import CrosscamError
from crosscam.video.cameras import open_cameras
from crosscam.video.reader_state import ReaderState
from footage import write_video


def open_reader(source, **camera_settings):
    return open_cameras([CameraSettings(source=source, **camera_settings)], time.time, threading.Event())[0]


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi", "a.ts", "a.flv", "12:30 %d é.mov"])
def test_frames_are_numbered_from_one_and_timed_from_start(tmp_path, name):
    state = ReaderState()
    frames = list(open_reader(write_video(tmp_path / name), start="2027-01-02T09:00:00Z").read_frames(state))
    assert state.problem is None
    assert [frame.number for frame in frames] == list(range(1, 31))
    assert [frame.time - 1798880400 for frame in frames] == pytest.approx(np.arange(30) / 10, abs=1e-3)
    assert frames[20].to_rgb().mean() == pytest.approx(83.5, abs=3)


def test_variable_frame_rate_keeps_timestamps(tmp_path):
    frames = open_reader(write_video(tmp_path / "a.mp4", 4, timestamps=[0, 1, 9, 10])).read_frames()
    assert [frame.time for frame in frames] == pytest.approx([0, 0.1, 0.9, 1.0])


def test_display_rotation_is_applied(tmp_path):
    pixels = np.zeros((48, 64, 3), np.uint8)
    pixels[:, :16] = 255
    with av.open(str(tmp_path / "a.mp4"), "w") as video:
        stream = video.add_stream("libx264", 10)
        stream.codec_context.height, stream.codec_context.width = 48, 64
        stream.set_display_rotation(-90)
        for frame in (*(av.VideoFrame.from_ndarray(pixels, format="rgb24") for _ in range(2)), None):
            video.mux(stream.encode(frame))
    frame = next(open_reader(tmp_path / "a.mp4").read_frames())
    for image in (frame.to_rgb(), frame.image.create_luma_thumbnail(frame.size)):
        assert image.shape[:2] == frame.size == (64, 48)
        assert image[:12].mean() > 230 > 20 > image[20:].mean()


@pytest.mark.parametrize(
    ("name", "options"), [("a.mp4", {"movflags": "faststart"}), ("a.mkv", None), ("a.avi", None), ("a.flv", None)]
)
def test_truncated_file_is_read_partially_with_warning(tmp_path, caplog, name, options):
    path = write_video(
        tmp_path / name, 60, size=(240, 320), codec="flv" if name == "a.flv" else "mpeg4", options=options
    )
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    state = ReaderState()
    assert 5 < len(list(open_reader(path).read_frames(state))) < 50
    assert state.damaged_count
    assert "truncated" in state.problem
    assert caplog.text.count("is truncated") == 1


def test_mp4_truncated_before_its_index_is_rejected(tmp_path):
    path = write_video(tmp_path / "a.mp4")
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(CrosscamError, match="cut off"):
        open_reader(path)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
@given(seed=st.integers(0, 1000))
@settings(max_examples=8)
def test_corrupt_bytes_are_skipped_or_file_is_rejected(tmp_path_factory, name, seed):
    path = write_video(tmp_path_factory.mktemp("damage") / name)
    content, rng = bytearray(path.read_bytes()), np.random.default_rng(seed)
    offset = rng.integers(len(content) - 200)
    content[offset : offset + 200] = rng.bytes(200)
    path.write_bytes(content)
    try:
        reader = open_reader(path)
    except CrosscamError as error:
        assert name in str(error)
    else:
        assert (np.diff([(frame.time, frame.number) for frame in reader.read_frames(ReaderState(5))], axis=0) > 0).all()


def test_corrupt_tail_is_counted_and_logged(tmp_path, caplog):
    path = write_video(tmp_path / "a.mp4", 60, size=(240, 320), options={"movflags": "faststart"})
    content = path.read_bytes()
    path.write_bytes(content[: len(content) * 2 // 3].ljust(len(content), b"\xff"))
    state = ReaderState()
    assert 5 < len(list(open_reader(path).read_frames(state))) < 60
    assert f"{state.damaged_count} damaged packets" in caplog.text


@pytest.mark.parametrize("codec", ["libx264", "mpeg2video"])
def test_skipping_redundant_frames_keeps_first_frame_of_each_slot(scene_videos, tmp_path, codec):
    with av.open(str(scene_videos[0])) as source, av.open(str(tmp_path / "a.mkv"), "w") as video:
        stream = video.add_stream(codec, 25, {"bf": "3", "b_strategy": "0"}, width=160, height=96)
        for number, frame in enumerate(itertools.islice(source.decode(video=0), 60)):
            frame.pts, frame.time_base, frame.pict_type = number + 3 * (number // 17), Fraction(1, 25), 0
            video.mux(stream.encode(frame))
        video.mux(stream.encode())
    reader, state = open_reader(tmp_path / "a.mkv"), ReaderState(5)
    all_frames, kept_frames = list(reader.read_frames()), list(reader.read_frames(state))

    def list_first_frames(frames):
        slots = itertools.groupby(frames, lambda frame: state.compute_slot(frame.time))
        return [(frame.number, frame.time, frame.to_rgb().tobytes()) for frame in (next(group) for _, group in slots)]

    assert len(kept_frames) < 0.8 * len(all_frames)
    assert list_first_frames(kept_frames) == list_first_frames(all_frames)


def test_odd_frame_size_is_preserved(tmp_path):
    frame = next(open_reader(write_video(tmp_path / "a.mkv", size=(47, 63), codec="ffv1")).read_frames())
    assert frame.size == frame.to_rgb().shape[:2] == (47, 63)
    assert frame.image.create_luma_thumbnail((11, 15)).shape == (11, 15)


def test_text_and_still_image_files_are_rejected(tmp_path):
    (tmp_path / "notes.txt").write_text("plain text\n" * 500)
    for name in ("still.png", "still.jpg"):
        cv2.imwrite(str(tmp_path / name), np.zeros((8, 8, 3), np.uint8))
    for path in tmp_path.iterdir():
        with pytest.raises(CrosscamError, match="not a video"):
            open_reader(path)


def test_clock_offset_shifts_capture_times(tmp_path):
    assert next(open_reader(write_video(tmp_path / "a.mp4"), clock_offset=-1.5).read_frames()).time == -1.5
