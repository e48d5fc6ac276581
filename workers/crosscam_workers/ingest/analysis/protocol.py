"""The messages between a pool and its child processes, in addition to `ReplayJob`, `LivePlan` and `ModelSummary`."""

import threading
from dataclasses import dataclass
from multiprocessing.connection import Connection

from crosscam.config.site import Site
from crosscam.inference.device import Device
from crosscam.inference.runner import Size
from crosscam_workers.ingest.analysis.types import AnalysisStatus


@dataclass(frozen=True)
class ProcessSettings:
    site: Site
    device: Device
    frame_sizes: frozenset[Size]


@dataclass(frozen=True)
class ServeJob:
    track_offset: int


class StopJob:
    """Ends the current job after the frames in progress."""


@dataclass(frozen=True)
class JobFinished:
    status: AnalysisStatus


@dataclass(frozen=True)
class JobFailed:
    """The child process exits after sending this."""

    message: str


class Channel:
    """One end of a pipe, on which any thread may send."""

    def __init__(self, connection: Connection) -> None:
        self.connection, self._send_lock = connection, threading.Lock()

    def send(self, message: object) -> None:
        with self._send_lock:
            self.connection.send(message)
