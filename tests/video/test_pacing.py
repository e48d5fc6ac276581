import functools
import http.server
import itertools
import threading
import time
from contextlib import closing, suppress

import numpy as np
import pytest

from crosscam.config.site import CameraSettings
from crosscam.errors import CrosscamError
from crosscam.video import opening
from crosscam.video.cameras import open_cameras
from crosscam.video.multiplexer import FrameMultiplexer
from crosscam.video.pacing import SegmentPacer
from crosscam.video.reader_state import ReaderState
from footage import serve_http, write_hls, write_video


def open_reader(url, **settings):
    return open_cameras([CameraSettings(source=url, **settings)], time.time, threading.Event())[0]


def serve_without_length(content):
    class Handler(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            self.send_response(200)
            self.send_header("Transfer-Encoding", "chunked")
            self.end_headers()
            with suppress(ConnectionError):
                self.wfile.write(b"%x\r\n%s\r\n0\r\n\r\n" % (len(content), content))
            self.close_connection = True

    return serve_http(Handler)


def test_live_hls_frames_are_released_at_frame_rate(tmp_path, monkeypatch):
    monkeypatch.setattr(opening, "_READ_TIMEOUT_SECONDS", 0.5)  # shorter than a segment
    header, *segments = write_hls(tmp_path, segment_seconds=2).read_text().split("#EXTINF")
    get_first_request_time = functools.cache(time.monotonic)

    class LivePlaylistHandler(http.server.SimpleHTTPRequestHandler):
        def do_GET(self):
            count = 1 + int(time.monotonic() - get_first_request_time() + 0.5) // 2
            playlist = "#EXTINF".join([header, *segments[:count]]).replace("#EXT-X-ENDLIST", "")
            (tmp_path / "live.m3u8").write_text(playlist)
            super().do_GET()

    with serve_http(functools.partial(LivePlaylistHandler, directory=tmp_path)) as url:
        reader = open_reader(f"{url}/live.m3u8")
        with closing(FrameMultiplexer([reader], 10, time.time, threading.Event())) as multiplexer:
            deliveries = [(frame, time.time()) for _ in range(35) for frame in multiplexer.read_batch(1)]
            health = multiplexer.get_health()[reader.name]
    assert (health.state, health.reconnects) == ("live", 0)
    assert health.dropped <= 5  # without pacing, all but two frames of each segment are dropped
    assert np.diff([frame.time for frame, _ in deliveries]).max() < 0.5
    assert min(now - frame.time for frame, now in deliveries) > 1.5  # captured a segment before it could be fetched


def test_complete_playlist_is_read_as_recording(tmp_path):
    write_hls(tmp_path)
    with serve_http(functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)) as url:
        reader = open_reader(f"{url}/a.m3u8")
        assert (reader.is_live, len(list(reader.read_frames()))) == (False, 60)


@pytest.mark.parametrize("flags", ["empty_moov+frag_every_frame", "frag_keyframe"])
def test_fragmented_mp4_without_content_length_is_live_and_reconnects(tmp_path, flags):
    path = write_video(tmp_path / "a.mp4", 6, options={"movflags": flags}, encoder_options={"g": "2", "bf": "0"})
    with serve_without_length(path.read_bytes()) as url:
        reader, state = open_reader(f"{url}/stream"), ReaderState()
        with closing(reader.read_frames(state)) as frames:
            times = [frame.time for frame in itertools.islice(frames, 8)]
    assert reader.is_live and state.reconnect_count
    assert times == pytest.approx([time.time()] * 8, abs=30)


def test_complete_file_is_recording_with_or_without_content_length(tmp_path):
    write_video(tmp_path / "fragmented.mp4", options={"movflags": "empty_moov+frag_every_frame"})
    write_video(tmp_path / "a.ts")
    indexed_path = write_video(tmp_path / "a.mp4", options={"movflags": "faststart"})
    with (
        serve_http(functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)) as file_server_url,
        serve_without_length(indexed_path.read_bytes()) as chunked_url,
    ):
        for url in (f"{file_server_url}/fragmented.mp4", f"{file_server_url}/a.ts", chunked_url):
            reader = open_reader(url)
            assert (reader.is_live, len(list(reader.read_frames()))) == (False, 30)


def test_late_segment_delays_release_but_not_capture_times():
    pacer, release_times, capture_times = SegmentPacer(), [], []
    for index, arrival_time in enumerate((106, 115, 118)):  # the second is 3 s late
        timestamps = 6 * index + np.arange(60) / 10
        timestamps[30] += 600 * (index == 2)
        for position in [pacer.add_packet(timestamp, arrival_time) for timestamp in timestamps]:
            release_times.append(pacer.compute_release_time(position, arrival_time))
            capture_times.append(pacer.estimate_capture_time(position))
    assert capture_times == pytest.approx(100.1 + np.arange(180) / 10, abs=0.25)
    assert np.diff(release_times[60:]) == pytest.approx(0.1, abs=0.101)
    assert release_times[60] == pytest.approx(115)


@pytest.mark.parametrize("offset", [-3600, 3600])
def test_live_camera_rejects_large_clock_offset(offset):
    with pytest.raises(CrosscamError, match="clock_offset"):
        open_reader("rtsp://127.0.0.1:1/door", clock_offset=offset)
