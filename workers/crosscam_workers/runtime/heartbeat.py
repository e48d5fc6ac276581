"""A role's heartbeat thread, which publishes the role's state and runs its periodic tasks each second."""

import contextlib
import logging
import os
import socket
import threading
import time
from collections.abc import Callable
from typing import Self

from crosscam.errors import CrosscamError
from crosscam.redis_store.errors import RedisError
from crosscam.redis_store.worker_reports import WorkerReport, delete_worker_report, read_workers, write_worker_report
from crosscam_workers.runtime.redis_context import RedisContext

log = logging.getLogger("crosscam.roles")
STALLED = "stalled"
FAILED = "failed"
"""The state of a role after a failure that is not retried."""
_HEARTBEAT_INTERVAL_SECONDS = 1.0
_STALL_REPORT_SECONDS = 10
_STALL_EXIT_SECONDS = 60
_LONG_STEP_STALL_EXIT_SECONDS = 600
"""A long step may block without using CPU time, in the `fsync` of a large file or while a model is exported."""
_STALL_EXIT_STATUS = 70


class WorkerHeartbeat:
    def __init__(self, redis_context: RedisContext, role: str, embedder: str) -> None:
        self.redis_context, self.role, self._embedder = redis_context, role, embedder
        self.name = f"{role}@{socket.gethostname()}/{redis_context.owner}"
        self.state = "starting"
        self.problem: str | None = None
        self.counts: dict[str, float] = {}
        self.periodic_tasks: list[Callable[[], object]] = []
        """Called each second. A task that raises `RedisError` is retried at the next heartbeat."""
        self.is_redis_reachable = True
        self.find_stall: Callable[[], str | None] = lambda: None
        """Returns the reason why the role makes no progress, if any. It overrides the state that the role reported."""
        self._progress_time = time.monotonic()
        self._cpu_clock_id: int | None = None
        self._cpu_seconds = 0.0
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run_periodic_tasks, name=f"{role} heartbeat", daemon=True)

    def __enter__(self) -> Self:
        self._publish_report()
        context = self.redis_context
        for worker in read_workers(context.client, context.keys, context.clock()):
            if worker.embedder != self._embedder:
                self._delete_report()
                raise CrosscamError(
                    f"{worker.name} runs this site with the embedder {worker.embedder}, but {self.name} has "
                    f"{self._embedder}: configure the same embedder for both, or stop all workers before changing it"
                )
        self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._stop.set()
        self._thread.join()
        self._delete_report()

    @property
    def is_healthy(self) -> bool:
        return self._thread.is_alive() and not self.find_stall()

    def get_state(self) -> tuple[str, str | None]:
        return (STALLED, stall) if (stall := self.find_stall()) else (self.state, self.problem)

    def enable_stall_check(self, *, allows_long_steps: bool = False) -> None:
        """Treat the role as stalled when it stops calling `report_state`. A stalled role does not renew its lease.

        With `allows_long_steps`, CPU time used by the role's thread also counts as progress, so a step may work for
        hours but not block. A thread cannot be restarted, so if a stall persists, the process exits and its service
        manager restarts it.
        """
        exit_seconds = _LONG_STEP_STALL_EXIT_SECONDS if allows_long_steps else _STALL_EXIT_SECONDS

        def find_stall() -> str | None:
            is_checked = self._sample_cpu_time() if allows_long_steps else self.state == "active"
            stalled_seconds = time.monotonic() - self._progress_time if is_checked else 0
            problem = f"its loop has not advanced for {stalled_seconds:.0f} s"
            if stalled_seconds > exit_seconds:
                log.error("%s: %s; exiting", self.name, problem)
                os._exit(_STALL_EXIT_STATUS)
            return problem if stalled_seconds > _STALL_REPORT_SECONDS else None

        self.find_stall = find_stall

    def register_role_thread(self) -> None:
        """Make the calling thread the one whose CPU time the stall check reads. macOS has no such clock."""
        self._progress_time = time.monotonic()
        if hasattr(time, "pthread_getcpuclockid"):
            self._cpu_clock_id = time.pthread_getcpuclockid(threading.get_ident())

    def report_state(self, state: str, problem: str | None = None) -> None:
        if problem and problem != self.problem:
            log.warning("%s: %s; trying again", self.role, problem)
        elif not problem and state != self.state and (self.state, state) != ("starting", "active"):
            log.info("%s: %s", self.role, state)
        self.state, self.problem, self._progress_time = state, problem, time.monotonic()

    def _sample_cpu_time(self) -> bool:
        """Record progress if the role's thread has used CPU time. Return False if there is no thread to measure."""
        if self._cpu_clock_id is None or self.state == FAILED:
            return False
        try:
            cpu_seconds = time.clock_gettime(self._cpu_clock_id)
        except OSError:  # the thread has exited
            return False
        if cpu_seconds != self._cpu_seconds:
            self._progress_time, self._cpu_seconds = time.monotonic(), cpu_seconds
        return True

    def _run_periodic_tasks(self) -> None:
        while True:
            try:
                self.redis_context.clock.synchronise()
                self._publish_report()
                for task in list(self.periodic_tasks):
                    task()
                self.is_redis_reachable = True
            except RedisError:
                self.is_redis_reachable = False
            if self._stop.wait(_HEARTBEAT_INTERVAL_SECONDS):
                return

    def _publish_report(self) -> None:
        context = self.redis_context
        report = WorkerReport(
            self.name, self.role, os.getpid(), self._embedder, *self.get_state(), context.clock(), dict(self.counts)
        )
        write_worker_report(context.client, context.keys, report)

    def _delete_report(self) -> None:
        with contextlib.suppress(RedisError):
            delete_worker_report(self.redis_context.client, self.redis_context.keys, self.name)
