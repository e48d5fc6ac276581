"""Synthetic videos, and HTTP and RTSP servers on the loopback interface that stream them."""

import contextlib
import http.server
import shutil
import socket
import subprocess
import threading
import time
from fractions import Fraction
from urllib.parse import quote

import av
import numpy as np
import pytest
import yaml

PASSWORD = "s3cr@t#w0rd!"
_ENCODER_OPTIONS = {
    "libx264": {"preset": "ultrafast", "tune": "zerolatency"},
    "libx265": {"preset": "ultrafast", "tune": "zerolatency", "x265-params": "log-level=none:pools=none"},
    "mjpeg": {"huffman": "default", "force_duplicated_matrix": "1"},  # the only variant that RTP supports
}


def write_video(path, frame_count=30, fps=10, size=(48, 64), codec="libx264", options=None, timestamps=None, **extra):
    """Write frame n as noise around grey level 4n. `extra` may set `format`, `encoder_options` and `pix_fmt`."""
    rng = np.random.default_rng(0)
    with av.open(f"file:{path}", "w", extra.get("format"), options) as video:
        stream = video.add_stream(codec, fps, extra.get("encoder_options"))
        stream.codec_context.pix_fmt = extra.get("pix_fmt", "yuv420p")
        stream.codec_context.height, stream.codec_context.width = size
        stream.codec_context.time_base = Fraction(1, fps)
        for frame_index in range(frame_count):
            pixels = (4 * frame_index + rng.integers(0, 8, (*size, 3))).astype(np.uint8)
            frame = av.VideoFrame.from_ndarray(pixels, format="rgb24")
            frame.pts = timestamps[frame_index] if timestamps else frame_index
            video.mux(stream.encode(frame))
        video.mux(stream.encode())
    return path


def write_hls(directory, segment_seconds=1, **options):
    """Write a complete 6 s playlist, `a.m3u8`, and its segments."""
    encoder_options = {"g": str(10 * segment_seconds), "sc_threshold": "0", "bf": "0"}
    options = {"hls_time": str(segment_seconds), "hls_list_size": "0", **options}
    return write_video(directory / "a.m3u8", 60, options=options, encoder_options=encoder_options)


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, timeout_seconds=120):
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"the condition was still false after {timeout_seconds} s"
        time.sleep(0.02)
    return result


@contextlib.contextmanager
def serve_http(handler, tls=None):
    """Run a server with `handler` and yield its URL. With `tls`, an `ssl.SSLContext`, it serves HTTPS."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def run_rtsp_server(directory, port=None, transport="tcp", **settings):
    """Run MediaMTX, which accepts any path, and yield its URL. The password is not percent-encoded."""
    if not shutil.which("mediamtx"):
        pytest.skip("needs mediamtx on PATH")
    port = port or find_free_port()
    user = {"user": "viewer", "pass": PASSWORD, "permissions": [{"action": "publish"}, {"action": "read"}]}
    config = {"rtspAddress": f"127.0.0.1:{port}", "rtspTransports": [transport], "authInternalUsers": [user]}
    config |= dict.fromkeys(["rtmp", "hls", "webrtc", "srt"], False) | {"paths": {"all_others": {}}}
    if transport == "udp":
        rtp_port = find_free_port() // 2 * 2
        config |= {"rtpAddress": f"127.0.0.1:{rtp_port}", "rtcpAddress": f"127.0.0.1:{rtp_port + 1}"}
    (directory / "mediamtx.yml").write_text(yaml.safe_dump(config | settings))
    with subprocess.Popen(["mediamtx", directory / "mediamtx.yml"], stdout=subprocess.DEVNULL) as server:
        try:
            wait_until(lambda: is_listening(port), 20)
            yield f"rtsp://viewer:{PASSWORD}@127.0.0.1:{port}"
        finally:
            server.kill()


@contextlib.contextmanager
def run_rtsp_camera(video, directory, port=None):
    """Run a server that streams `video` in a loop, and yield the stream's URL. The password is not percent-encoded."""
    with run_rtsp_server(directory, port) as server, RtspPublisher(video, f"{server}/door"):
        yield f"{server}/door"


class RtspPublisher:
    """Publishes a video to an RTSP server in a loop. Set its public attributes to inject faults."""

    def __init__(self, video, url, codec="libx264", transport="tcp"):
        with av.open(str(video)) as source:
            self._fps = round(float(source.streams.video[0].average_rate))
            self._frames = list(source.decode(video=0))
        self._url, self._codec, self._transport = url.replace(PASSWORD, quote(PASSWORD)), codec, transport
        self.size = self._frames[0].height, self._frames[0].width
        self.is_stalled, self.is_corrupting, self.jump_seconds = False, False, 0
        self._stop, self._started = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._publish_frames, daemon=True)

    def __enter__(self):
        self._thread.start()
        assert self._started.wait(20)
        return self

    def __exit__(self, *exception_info):
        self._stop.set()
        self._thread.join()

    def _configure_encoder(self, encoder):
        encoder.height, encoder.width = self.size
        encoder.time_base, encoder.gop_size = Fraction(1, self._fps), self._fps // 2
        encoder.pix_fmt = "yuvj420p" if self._codec == "mjpeg" else "yuv420p"
        encoder.options, encoder.thread_count = dict(_ENCODER_OPTIONS[self._codec]), 1
        return encoder

    def _publish_frames(self):
        rng = np.random.default_rng(0)
        with av.open(self._url, "w", "rtsp", {"rtsp_transport": self._transport}) as output:
            stream = output.add_stream(self._codec, self._fps)
            encoder = self._configure_encoder(stream.codec_context)
            output.start_encoding()
            start_time, frame_index = time.monotonic(), -1
            while not self._stop.wait(
                max(0, start_time + (frame_index := frame_index + 1) / self._fps - time.monotonic())
            ):
                if (encoder.height, encoder.width) != self.size:
                    encoder = self._configure_encoder(av.CodecContext.create(self._codec, "w"))
                frame = self._frames[frame_index % len(self._frames)]
                frame.pts, frame.time_base, frame.pict_type = frame_index, encoder.time_base, 0
                for packet in () if self.is_stalled else encoder.encode(frame):
                    content = bytes(packet)
                    if self.is_corrupting:
                        content = content[: len(content) // 2] + rng.bytes(len(content) // 2)
                    output_packet = av.Packet(content)
                    output_packet.stream, output_packet.time_base, output_packet.is_keyframe = (
                        stream,
                        encoder.time_base,
                        packet.is_keyframe,
                    )
                    output_packet.pts = output_packet.dts = packet.pts + self.jump_seconds * self._fps
                    output.mux(output_packet)
                    self._started.set()
