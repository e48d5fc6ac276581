"""The child process of a pool. It serves jobs from the socket whose file descriptor is its only argument."""

import logging
import os
import signal
import sys
import threading
from contextlib import suppress
from logging.handlers import QueueHandler
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import NoReturn

from crosscam.errors import CrosscamError
from crosscam_workers.ingest.analysis.local import LocalAnalyser
from crosscam_workers.ingest.analysis.protocol import Channel, JobFailed, JobFinished, ProcessSettings, ServeJob
from crosscam_workers.ingest.analysis.types import LivePlan, ReplayJob
from crosscam_workers.runtime.models import load_models

_STATUS_INTERVAL_SECONDS = 0.25


class _LogForwarder(QueueHandler):
    def __init__(self, channel: Channel) -> None:
        super().__init__(SimpleQueue())
        self._channel = channel

    def enqueue(self, record: logging.LogRecord) -> None:
        with suppress(OSError):
            self._channel.send(record)


class _JobServer:
    def __init__(self, channel: Channel, analyser: LocalAnalyser) -> None:
        self._channel, self._analyser = channel, analyser
        self._jobs: SimpleQueue[tuple[ReplayJob | ServeJob, threading.Event]] = SimpleQueue()

    def run(self) -> NoReturn:
        threading.Thread(target=self._receive_commands, name="commands", daemon=True).start()
        while True:
            self._run_job(*self._jobs.get())

    def _run_job(self, job: ReplayJob | ServeJob, stop: threading.Event) -> None:
        finished = threading.Event()
        reporter = threading.Thread(target=self._report_status, args=[finished], name="status", daemon=True)
        reporter.start()
        if isinstance(job, ReplayJob):
            self._analyser.replay(job, self._channel.send, stop)
        else:
            self._analyser.serve(self._channel.send, stop, lambda: job.track_offset)
        finished.set()
        reporter.join()
        self._channel.send(JobFinished(self._analyser.get_status()))

    def _report_status(self, finished: threading.Event) -> None:
        with suppress(OSError):
            while not finished.wait(_STATUS_INTERVAL_SECONDS):
                self._channel.send(self._analyser.get_status())

    def _receive_commands(self) -> NoReturn:
        stop = threading.Event()
        with suppress(EOFError, OSError):
            while True:
                command = self._channel.connection.recv()
                if isinstance(command, LivePlan):
                    self._analyser.set_plan(command)
                elif isinstance(command, ReplayJob | ServeJob):
                    self._jobs.put((command, stop := threading.Event()))
                else:
                    stop.set()
        os._exit(0)  # the parent has closed the pool, or has died


def main() -> None:
    for signum in (signal.SIGINT, signal.SIGTERM):  # these reach the whole group, and only the parent handles them
        signal.signal(signum, signal.SIG_IGN)
    channel = Channel(Connection(int(sys.argv[1])))
    log = logging.getLogger("crosscam")
    log.handlers, log.propagate = [_LogForwarder(channel)], False
    log.setLevel(logging.INFO)
    with suppress(EOFError, ConnectionError):
        try:
            settings: ProcessSettings = channel.connection.recv()
            site, device = settings.site, settings.device
            analyser = LocalAnalyser(site, load_models(site, device, settings.frame_sizes, site.calibration))
            channel.send(analyser.summary)
            _JobServer(channel, analyser).run()
        except CrosscamError as error:
            channel.send(JobFailed(str(error)))
    os._exit(1)  # without waiting for decoder threads


if __name__ == "__main__":
    main()
