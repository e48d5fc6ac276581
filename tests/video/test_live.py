import functools
import http.server
import itertools
import threading
import time
from contextlib import closing

import cv2
import numpy as np

from crosscam.config.site import CameraSettings
from crosscam.video.cameras import open_camera, open_cameras
from footage import find_free_port, serve_http, write_video


def open_readers(*sources):
    return open_cameras([CameraSettings(source=source) for source in sources], time.time, threading.Event())


class MjpegHandler(http.server.BaseHTTPRequestHandler):
    """Streams 10 fps without timestamps, as MJPEG cameras do."""

    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        self.end_headers()
        jpeg = cv2.imencode(".jpg", np.full((48, 64, 3), 99, np.uint8))[1].tobytes()
        part = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%s\r\n" % (len(jpeg), jpeg)
        try:
            for _ in range(300):
                self.wfile.write(part)
                time.sleep(0.1)
        except ConnectionError:
            pass


def test_mjpeg_stream_uses_arrival_time_and_unreachable_camera_counts_as_live():
    with serve_http(MjpegHandler) as url:
        reader, absent = open_readers(url, f"http://127.0.0.1:{find_free_port()}/absent")
        with closing(reader.read_frames()) as frames:
            lags = [time.time() - frame.time for frame in itertools.islice(frames, 25)]
    assert reader.is_live and absent.is_live
    assert abs(lags[-1]) < 0.5  # FFmpeg's synthetic 25 fps timestamps would lag by 1.5 s


def test_http_video_file_is_read_as_recording(tmp_path):
    write_video(tmp_path / "a.mp4", options={"movflags": "faststart"})
    with serve_http(functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)) as url:
        (reader,) = open_readers(f"{url}/a.mp4")
        assert not reader.is_live
        assert len(list(reader.read_frames())) == 30
        late_reader = open_camera(CameraSettings(source=f"{url}/a.mp4"), lambda: 102.0, 100)
        assert [frame.number for frame in late_reader.read_frames()] == list(range(21, 31))
        assert not late_reader.is_live
