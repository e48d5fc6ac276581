"""Detecting a video file that is shorter than its header states."""

from contextlib import suppress
from pathlib import Path

import av
from av.container import InputContainer

from crosscam.video.container import get_video_stream


def is_truncated(container: InputContainer, path: Path) -> bool:
    """Compare the file with MP4's sample index, AVI's RIFF size, or the duration in a Matroska or FLV header."""
    if "mp4" in container.format.name:
        entries = get_video_stream(container).index_entries
        last_entry = entries[len(entries) - 1] if len(entries) else None
        return last_entry is not None and last_entry.pos + last_entry.size > path.stat().st_size
    if container.format.name == "avi":
        with path.open("rb") as file:
            return int.from_bytes(file.read(8)[4:], "little") + 8 > path.stat().st_size
    if container.format.name.startswith(("matroska", "flv")) and container.duration:
        # A timestamp outlier anywhere in the file can account for the stated duration, hence the second, full scan.
        expected_end_seconds = container.duration / av.time_base - 1
        return all(_find_end_seconds(container, start) < expected_end_seconds for start in (container.duration, 0))
    return False


def _find_end_seconds(container: InputContainer, start_microseconds: int) -> float:
    with suppress(av.FFmpegError):
        container.seek(start_microseconds)
    end_seconds = 0.0
    with suppress(av.InvalidDataError):
        for packet in container.demux():
            if packet.pts is not None:
                end_seconds = max(end_seconds, float((packet.pts + (packet.duration or 0)) * packet.time_base))
    return end_seconds
