import av
import numpy as np
import pytest

from crosscam.config.site import CameraSettings
from crosscam.errors import CrosscamError
from crosscam.video.reader_state import ReaderState
from crosscam.video.recording import VideoFileReader
from footage import write_video

FRAME_COUNT, FPS = 60, 25


def shift_timestamps(directory, shifts, name="shifted.ts", b_frames=0, gop_size=250):
    """Return a recording whose packets have their presentation time moved by `shifts`, in seconds by packet index."""
    options = {"bf": str(b_frames), "b_strategy": "0", "sc_threshold": "0", "g": str(gop_size)}
    original_path = write_video(directory / "original.ts", FRAME_COUNT, FPS, encoder_options=options)
    with av.open(str(original_path)) as source, av.open(str(directory / name), "w") as output:
        stream = output.add_stream_from_template(source.streams.video[0])
        for index, packet in enumerate(packet for packet in source.demux() if packet.size):
            packet.pts += round((1000 + shifts.get(index, 0)) / packet.time_base)
            packet.dts, packet.stream = packet.dts + round(300 / packet.time_base), stream
            output.mux(packet)
    return directory / name


def read_frames(path, state=None, **settings):
    return list(VideoFileReader(CameraSettings(source=path, **settings), 0).read_frames(state))


OUTLIER_SHIFTS = [
    *({20: seconds} for seconds in (600, -600, 1, -1, 0.13)),
    *(dict.fromkeys(range(20, 24), seconds) for seconds in (600, -600)),
    {20: 600, 21: -30, 22: 100, 40: 7},
    *({index: seconds} for index in (0, 1, FRAME_COUNT - 1) for seconds in (600, -600)),
    dict.fromkeys(range(3), 600),
    dict.fromkeys(range(3), -600),
    *(dict.fromkeys(range(17, 45), seconds) for seconds in (600, -600, 30)),  # longer than the lookahead
]


@pytest.mark.parametrize("b_frames", [0, 3])
@pytest.mark.parametrize("shifts", OUTLIER_SHIFTS, ids=str)
def test_timestamp_outliers_do_not_shift_capture_times(tmp_path, shifts, b_frames):
    path = shift_timestamps(tmp_path, shifts, b_frames=b_frames)
    frames = read_frames(path)
    assert [frame.number for frame in frames] == list(range(1, FRAME_COUNT + 1))
    assert [frame.time for frame in frames] == pytest.approx(
        np.arange(FRAME_COUNT) / FPS, abs=0.1 if 0.13 in shifts.values() else 1e-3
    )
    analysed = read_frames(path, ReaderState(5))
    assert {int(5 * frame.time + 0.01) for frame in analysed} == set(range(12))
    assert analysed[-1].time == pytest.approx((FRAME_COUNT - 1) / FPS, abs=0.1)
    assert analysed[-1].number == pytest.approx(FRAME_COUNT, abs=FRAME_COUNT - 1 in shifts)


def test_timestamp_outlier_is_not_reported_as_matroska_truncation(tmp_path):
    state = ReaderState()
    path = shift_timestamps(tmp_path, {25: 600}, "shifted.mkv", gop_size=10)  # a seek to the end passes the outlier
    assert len(read_frames(path, state)) == FRAME_COUNT
    assert state.problem is None


@pytest.mark.parametrize(("seconds", "expected_pause"), [(600, 600), (1, 1), (-600, 0)])
def test_permanent_jump_is_kept_if_forward_and_removed_if_backward(tmp_path, seconds, expected_pause):
    frames = read_frames(shift_timestamps(tmp_path, dict.fromkeys(range(30, FRAME_COUNT), seconds)))
    expected = np.arange(FRAME_COUNT) / FPS + expected_pause * (np.arange(FRAME_COUNT) >= 30)
    assert [frame.time for frame in frames] == pytest.approx(expected, abs=1e-3)


def test_forward_jump_stays_a_pause_if_later_backward_jump_differs(tmp_path):
    shifts = dict.fromkeys(range(20, 40), 600) | dict.fromkeys(range(40, FRAME_COUNT), 300)
    assert read_frames(shift_timestamps(tmp_path, shifts))[-1].time == pytest.approx(600 + (FRAME_COUNT - 1) / FPS)


@pytest.mark.parametrize(
    "encoding",
    [
        {"format": "hevc", "codec": "libx265", "encoder_options": {"x265-params": "log-level=none:vui-timing-info=0"}},
        {"format": "mjpeg", "codec": "mjpeg", "pix_fmt": "yuvj420p"},
        {"format": "mpjpeg", "codec": "mjpeg", "pix_fmt": "yuvj420p"},
    ],
    ids=lambda encoding: encoding["format"],
)
def test_stream_without_frame_rate_requires_fps_setting(tmp_path, encoding):
    path = write_video(tmp_path / "door.dat", 15, 7, size=(64, 64), **encoding)
    with pytest.raises(CrosscamError, match=r"door\.dat .* no frame rate.*`fps`"):
        read_frames(path)
    assert [frame.time for frame in read_frames(path, fps=7)] == pytest.approx(np.arange(15) / 7)


def test_fps_setting_overrides_stated_rate_but_not_timestamps(tmp_path):
    raw_path, mp4_path = write_video(tmp_path / "a.264", 15, 7, format="h264"), write_video(tmp_path / "a.mp4", 15, 7)
    end_times = [
        read_frames(path, **settings)[-1].time for path in (raw_path, mp4_path) for settings in ({}, {"fps": 14})
    ]
    assert end_times == pytest.approx([2, 1, 2, 2])
