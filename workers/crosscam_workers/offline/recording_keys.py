"""Keys that identify a recording by its content, so that it is archived once whatever its path or URL."""

import hashlib
import logging
import threading
from pathlib import Path

import av

from crosscam.config.source import Source
from crosscam.errors import CrosscamError
from crosscam.inference.model_files import compute_fingerprint
from crosscam.video.container import get_video_stream
from crosscam.video.opening import is_web_recording, open_video

log = logging.getLogger("crosscam.run")
_DIGEST_LENGTH = 16


def compute_file_key(path: Path) -> str:
    return f"file {compute_fingerprint(path)}"


def compute_recording_key(source: Source, stop: threading.Event) -> str | None:
    """Return None if `source` is not a recording that can be read to its end, or `stop` interrupts its download."""
    path = Path(source.address)
    if source.is_directory:
        file_keys = sorted(compute_file_key(file) for file in path.rglob("*") if file.is_file())
        return f"folder {hashlib.sha256(''.join(file_keys).encode()).hexdigest()[:_DIGEST_LENGTH]}"
    if source.kind == "stream":
        return _compute_packet_key(source, stop)
    return compute_file_key(path) if source.kind == "file" and path.is_file() else None


def _compute_packet_key(source: Source, stop: threading.Event) -> str | None:
    """Hash the video packets of a recording at a URL, which costs one more download but no decoding.

    The URL itself is not a sound key: one such as `latest.mp4` serves new footage, whose analysis would replace that
    of the old, and a signed URL changes while its content does not. An HLS playlist has no single body to hash.
    """
    digest = hashlib.sha256()
    try:
        with open_video(source) as container:
            if not is_web_recording(source, container):
                return None
            for packet in container.demux(get_video_stream(container)):
                if stop.is_set():
                    return None
                digest.update(bytes(packet))
    except (CrosscamError, av.FFmpegError, OSError):  # FFmpeg's message can contain the URL's password
        log.warning("Cannot read %s to its end, so a repeated run will archive it again", source)
        return None
    return f"packets {digest.hexdigest()[:_DIGEST_LENGTH]}"
