"""The mutable state that a frame reader shares with its consumer."""

import math
import threading
from dataclasses import dataclass, field
from queue import SimpleQueue

from crosscam.common.timing import Stopwatch
from crosscam.video.backend import DecodeBackend, SoftwareDecodeBackend
from crosscam.video.health import CameraState


@dataclass
class ReaderState:
    """The state of one `read_frames` call. The consumer sets the first five fields, and the reader updates the rest."""

    fps: float = math.inf
    """The analysis rate. Only the first frame of each slot of 1 / `fps` seconds is needed; others may be skipped."""
    stop: threading.Event = field(default_factory=threading.Event)
    stopwatch: Stopwatch = field(default_factory=Stopwatch)
    backend: DecodeBackend = field(default_factory=SoftwareDecodeBackend)
    frame_errors: SimpleQueue[str] = field(default_factory=SimpleQueue)
    """Errors from decoding or analysing frames. A live reader reconnects, and reports the error as `problem`."""
    camera_state: CameraState = "connecting"
    problem: str | None = None
    dropped_count: int = 0
    damaged_count: int = 0
    reconnect_count: int = 0

    def compute_slot(self, elapsed_seconds: float) -> float:
        """Return the index of the slot at `elapsed_seconds`. The 1% tolerance is for timestamps rounded down."""
        return math.floor(elapsed_seconds * self.fps + 0.01) if self.fps < math.inf else elapsed_seconds
