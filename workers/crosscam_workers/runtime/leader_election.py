"""Running a role that has one active instance per site: standby, takeover, and a new session after a failure."""

import contextlib
import math
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol

from crosscam.archive.errors import ArchiveOperationalError
from crosscam.errors import CrosscamError, SiteRunningError
from crosscam.redis_store.errors import RedisError
from crosscam.redis_store.lease import LEASE_SECONDS, Lease, SupersededError
from crosscam_workers.runtime.heartbeat import FAILED, WorkerHeartbeat
from crosscam_workers.runtime.redis_context import RedisContext

_RETRY_SECONDS = 0.5
_DRAIN_TIMEOUT_SECONDS = 3


class Session(Protocol):
    """A role's in-memory state under one lease. After any failure it is discarded and loaded again."""

    @property
    def is_outdated(self) -> bool: ...

    def process_batch(self) -> bool:
        """Process one batch of work. Return whether there was any."""

    def finish(self) -> None: ...


@contextlib.contextmanager
def run_as_leader(
    heartbeat: WorkerHeartbeat,
    create_session: Callable[[Lease], Session],
    failed: threading.Event,
    *,
    fail_fast: bool = False,
    is_exclusive: bool = False,
    on_attempt: Callable[[], None] = lambda: None,
) -> Iterator[None]:
    """Run the role in a thread during the block, then drain its queued work.

    With `fail_fast`, no failure is retried and draining has no timeout. A failure that is not retried sets `failed`,
    and is raised at the end of the block. With `is_exclusive`, the block starts only once the lease is held.
    `on_attempt` is called before each attempt to acquire the lease, so also on standby and during a Redis outage.
    """
    context, stop = heartbeat.redis_context, threading.Event()
    lease = Lease(context.client, context.keys, heartbeat.role, heartbeat.name)
    heartbeat.periodic_tasks.append(lambda: heartbeat.find_stall() or lease.renew())

    def report_exit(_: object) -> None:
        if not stop.is_set():
            heartbeat.state = FAILED
            failed.set()

    with heartbeat, ThreadPoolExecutor(1, heartbeat.role) as executor:
        if is_exclusive:
            wait_for_lease(context, heartbeat.role, lease.acquire)
        future = executor.submit(_run_election_loop, heartbeat, lease, create_session, stop, fail_fast, on_attempt)
        future.add_done_callback(report_exit)
        try:
            yield
        finally:
            stop.set()
            future.exception()
            with contextlib.suppress(RedisError):
                lease.release()
        future.result()


def wait_for_lease(redis_context: RedisContext, role: str, acquire_lease: Callable[[], bool] = lambda: True) -> None:
    """Wait for the lease of a killed process to expire. Raise `SiteRunningError` if its holder is still renewing it."""
    deadline = time.monotonic() + LEASE_SECONDS + 1
    while (holder := redis_context.store.read_lease_holder(role)) or not acquire_lease():
        if holder and time.monotonic() > deadline:
            raise SiteRunningError(holder, redis_context.is_private)
        time.sleep(0.1)


def _run_election_loop(
    heartbeat: WorkerHeartbeat,
    lease: Lease,
    create_session: Callable[[Lease], Session],
    stop: threading.Event,
    fail_fast: bool,
    on_attempt: Callable[[], None],
) -> None:
    heartbeat.register_role_thread()
    is_held, drain_timeout_seconds = bool(lease.generation), math.inf if fail_fast else _DRAIN_TIMEOUT_SECONDS
    while True:
        is_last_attempt, was_held, is_held = stop.is_set(), is_held, False
        try:
            on_attempt()
            if was_held or lease.acquire():
                if _run_session(heartbeat, create_session(lease), stop, drain_timeout_seconds):
                    return
                continue
            heartbeat.report_state("standby")
        except SupersededError:
            if fail_fast:
                raise
            continue
        except RedisError as error:
            if fail_fast:
                raise
            heartbeat.report_state("blocked", heartbeat.redis_context.describe_failure(error))
        except ArchiveOperationalError as error:
            if fail_fast:
                raise CrosscamError(f"cannot write the archive: {error}") from None
            heartbeat.report_state("blocked", f"cannot write the archive: {error}")
        if is_last_attempt:
            return
        stop.wait(_RETRY_SECONDS)


def _run_session(
    heartbeat: WorkerHeartbeat, session: Session, stop: threading.Event, drain_timeout_seconds: float
) -> bool:
    """Run `session` until it is outdated or `stop` is set. Return whether `stop` ended it."""
    while not (stop.is_set() or session.is_outdated):
        session.process_batch()
        heartbeat.report_state("active")
    is_stopped, deadline = stop.is_set(), time.monotonic() + drain_timeout_seconds
    while is_stopped and session.process_batch() and time.monotonic() < deadline:
        pass
    session.finish()
    return is_stopped
