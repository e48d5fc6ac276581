"""A camera's state and counters. This module imports no video or array library."""

from dataclasses import dataclass
from typing import Literal

CameraState = Literal["connecting", "live", "reconnecting", "ended", "failed"]


@dataclass(frozen=True)
class CameraHealth:
    """The field names are serialised in worker reports."""

    state: CameraState = "connecting"
    """A recording is `live` while it is being read."""
    problem: str | None = None
    """The reason that the camera yields no frames, or the damage in a recording. It never contains a password."""
    last_frame: float | None = None
    """The clock time at which the latest frame was decoded."""
    frames: int = 0
    """The number of frames delivered for analysis."""
    dropped: int = 0
    """The number of frames that were due for analysis and were dropped under load."""
    damaged: int = 0
    """The number of packets and image files that could not be decoded completely."""
    reconnects: int = 0
    """The number of connection attempts after the first."""
    queued: int = 0


def describe_frame_error(error: Exception) -> str:
    return f"a frame cannot be analysed: {type(error).__name__}: {error}".strip()
