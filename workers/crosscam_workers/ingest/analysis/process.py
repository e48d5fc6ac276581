"""The parent's handle on one child process of a pool."""

import logging
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from multiprocessing import Pipe

from crosscam.errors import CrosscamError
from crosscam_workers.ingest.analysis.protocol import (
    Channel,
    JobFailed,
    JobFinished,
    ProcessSettings,
    ServeJob,
    StopJob,
)
from crosscam_workers.ingest.analysis.types import AnalysisStatus, FrameResult, ModelSummary, ReplayJob

_POLL_SECONDS = 0.05


class ProcessDiedError(CrosscamError):
    """A child process ended without reporting a cause."""


class AnalysisProcess:
    def __init__(self, settings: ProcessSettings) -> None:
        """Start the process. It loads its models in the background."""
        parent_end, child_end = Pipe()
        with child_end:
            command = [sys.executable, "-Pm", "crosscam_workers.ingest.analysis.child", str(child_end.fileno())]
            self._process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, pass_fds=[child_end.fileno()]
            )
        self.settings, self._channel = settings, Channel(parent_end)
        self.status = AnalysisStatus()
        self._last_message_time: float | None = None
        """When the last message of the current job arrived."""
        self._kill_reason = ""
        self.send(settings)

    def send(self, command: object) -> None:
        """Send `command`. If the process has exited, the next receive raises, not this call."""
        with suppress(OSError):
            self._channel.send(command)

    def wait_until_ready(self) -> ModelSummary:
        while not isinstance(message := self._receive_message(), ModelSummary):
            pass
        return message

    def run_job(self, job: ReplayJob | ServeJob, stop: threading.Event) -> Iterator[list[FrameResult]]:
        """Yield the job's batches until it ends. The process waits while the caller does not read them."""
        self.status, is_stopping = AnalysisStatus(), False
        self._last_message_time = time.monotonic()
        self.send(job)
        while not isinstance(message := self._receive_message(), JobFinished):
            if isinstance(message, AnalysisStatus):
                self.status, self._last_message_time = message, time.monotonic()
            elif isinstance(message, list):
                yield message
            if stop.is_set() and not is_stopping:
                self.send(StopJob())
                is_stopping = True
        self.status, self._last_message_time = message.status, None

    def kill_if_stalled(self, timeout_seconds: float) -> bool:
        """Kill the process if its job has sent no status, or has finished no stage, for `timeout_seconds`."""
        message_time = self._last_message_time
        if message_time is None or max(time.monotonic() - message_time, self.status.stalled_seconds) <= timeout_seconds:
            return False
        self._kill_reason, self._last_message_time = f"made no progress for {timeout_seconds:g} s", None
        self.kill()
        return True

    def kill(self) -> None:
        """Send SIGKILL, which loses no data because the process stores none."""
        self._process.kill()
        self._process.wait()

    def close(self) -> None:
        self.kill()
        self._channel.connection.close()

    def _receive_message(self) -> object:
        """Return the next message, or None after a short wait."""
        try:
            message = self._channel.connection.recv() if self._channel.connection.poll(_POLL_SECONDS) else None
        except (EOFError, OSError):
            status, self._last_message_time = self._process.wait(), None
            cause = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
            raise ProcessDiedError(f"analysis process {self._process.pid} {self._kill_reason or cause}") from None
        if isinstance(message, JobFailed):
            self._last_message_time = None
            raise CrosscamError(message.message)
        if isinstance(message, logging.LogRecord):
            logging.getLogger(message.name).handle(message)
        return message
