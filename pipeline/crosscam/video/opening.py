"""Opening a source with PyAV. FFmpeg's messages contain the URL and its password, so only `strerror` is used."""

import errno
import sys
from pathlib import Path

import av
from av.codec.hwaccel import HWAccel
from av.container import InputContainer
from av.stream import Discard

from crosscam.config.source import Source
from crosscam.errors import CrosscamError
from crosscam.video.container import get_video_stream, is_finite, is_segmented, list_video_streams
from crosscam.video.https_playlist import PlaylistFetcher
from crosscam.video.tls import TlsTrust, find_pinned_trust, load_authorities

_OPEN_TIMEOUT_SECONDS = 10.0  # opening waits for a key frame
_READ_TIMEOUT_SECONDS = 5.0
_SEGMENT_READ_TIMEOUT_SECONDS = 30.0
_STREAM_OPTIONS = {
    "rtsp_flags": "prefer_tcp",
    "allowed_media_types": "video",  # audio packets would mask a stalled video stream
    "fpsprobesize": "0",  # otherwise opening reads about 20 frames to estimate an unused frame rate
    "tls_verify": "1",  # the default differs between versions of FFmpeg
    "buffer_size": str(4 << 20),  # over UDP, a key frame arrives in one burst
    "live_start_index": "-1",  # the newest HLS segment
}
_TEXT_FORMATS = ("tty", "bin", "xbin", "adf", "idf")
"""Text formats that FFmpeg renders as video."""


def open_video(source: Source, hwaccel: HWAccel | None = None) -> InputContainer:
    try:
        if source.kind == "stream":
            container = _open_stream(source, hwaccel)
        elif source.kind == "device":
            container = _open_device(source, hwaccel)
        elif Path(source.address).stat().st_size == 0:
            raise CrosscamError(f"{source} is empty")
        else:
            container = av.open(f"file:{source.address}", hwaccel=hwaccel)
    except FileNotFoundError:
        raise CrosscamError(f"{source} does not exist") from None
    except (av.InvalidDataError, av.EOFError):
        raise CrosscamError(f"{source} is not a video, or was cut off before its index was written") from None
    except av.ExitError:
        raise CrosscamError(f"cannot open {source}: timed out after {_OPEN_TIMEOUT_SECONDS:g} s") from None
    except (av.FFmpegError, OSError) as error:
        raise CrosscamError(f"cannot open {source}: {error.strerror}") from None
    if not list_video_streams(container) or container.format.name in _TEXT_FORMATS:
        container.close()
        raise CrosscamError(f"{source} is not a video")
    video_stream = get_video_stream(container)
    if video_stream.codec_context is None:
        container.close()
        raise CrosscamError(f"{source} is in a video format that FFmpeg cannot decode")
    for stream in container.streams if container.format.name == "hls" else ():
        if stream.index != video_stream.index:  # otherwise every variant of the playlist would be downloaded
            stream.discard = Discard.all
    return container


def is_web_recording(source: Source, container: InputContainer) -> bool:
    return source.address.startswith("http") and is_finite(container)


def _open_device(source: Source, hwaccel: HWAccel | None) -> InputContainer:
    if sys.platform == "darwin":  # few Mac cameras offer AVFoundation's default of 29.97 fps
        return av.open(source.address, format="avfoundation", options={"framerate": "30"}, hwaccel=hwaccel)
    return av.open(source.address, format="v4l2", hwaccel=hwaccel)


def _open_stream(source: Source, hwaccel: HWAccel | None) -> InputContainer:
    if not source.address.startswith(("rtsps:", "https:")):
        return _open_url(source.address, None, hwaccel)
    try:
        return _open_url(source.address, load_authorities(), hwaccel)
    except OSError as error:
        if error.errno != errno.EIO or not (pinned_trust := find_pinned_trust(source)):
            raise
    return _open_url(source.address, pinned_trust, hwaccel)


def _open_url(address: str, trust: TlsTrust | None, hwaccel: HWAccel | None) -> InputContainer:
    """Open `address`, twice if it proves to be segmented, because PyAV cannot change the read timeout afterwards."""
    options = _STREAM_OPTIONS | (trust.get_ffmpeg_options() if trust else {})
    is_http = address.startswith("http")
    if trust and is_http and ".m3u" in address and (playlist := _open_https_playlist(address, trust, hwaccel)):
        return playlist
    if not (is_http and any(suffix in address for suffix in (".m3u", ".mp4"))):
        try:
            container = av.open(
                address, options=options, timeout=(_OPEN_TIMEOUT_SECONDS, _READ_TIMEOUT_SECONDS), hwaccel=hwaccel
            )
        except av.InvalidDataError:  # also raised for a playlist whose first segment cannot be fetched
            if trust and is_http and (playlist := _open_https_playlist(address, trust, hwaccel)):
                return playlist
            raise
        if not is_segmented(container):
            return container
        container.close()
    return av.open(
        address, options=options, timeout=(_OPEN_TIMEOUT_SECONDS, _SEGMENT_READ_TIMEOUT_SECONDS), hwaccel=hwaccel
    )


def _open_https_playlist(address: str, trust: TlsTrust, hwaccel: HWAccel | None) -> InputContainer | None:
    fetcher = PlaylistFetcher(address, trust, _OPEN_TIMEOUT_SECONDS)
    if not (playlist_address := fetcher.find_playlist()):
        return None
    options = _STREAM_OPTIONS | {"http_persistent": "0", "http_multiple": "0"}
    timeout = _OPEN_TIMEOUT_SECONDS, _SEGMENT_READ_TIMEOUT_SECONDS
    return av.open(playlist_address, "r", "hls", options, timeout=timeout, io_open=fetcher.open_url, hwaccel=hwaccel)
