import threading
import time
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from crosscam.errors import CrosscamError
from crosscam.redis_store.worker_reports import read_workers
from crosscam_workers.runtime import heartbeat as heartbeat_module
from crosscam_workers.runtime.heartbeat import WorkerHeartbeat
from crosscam_workers.runtime.leader_election import run_as_leader
from footage import wait_until


def test_heartbeat_rejects_different_embedder(running_site):
    with WorkerHeartbeat(running_site.redis_context, "ingest", "pse-one"):
        with (
            pytest.raises(CrosscamError, match=r"ingest@.*pse-one.*matcher@.*pse-two"),
            WorkerHeartbeat(running_site.redis_context, "matcher", "pse-two"),
        ):
            pass
        assert running_site.client.hlen(running_site.keys.workers) == 1


needs_thread_cpu_clock = pytest.mark.skipif(
    not hasattr(time, "pthread_getcpuclockid"), reason="needs thread CPU clocks"
)


@contextmanager
def run_role_with_long_step(running_site, monkeypatch, run_step, allows_long_steps):
    """Yield the heartbeat of a role whose second step is `run_step(release)`, and the event `release`."""
    monkeypatch.setattr(heartbeat_module, "_STALL_REPORT_SECONDS", 1)
    heartbeat, release = WorkerHeartbeat(running_site.redis_context, "archivist", "test"), threading.Event()
    heartbeat.enable_stall_check(allows_long_steps=allows_long_steps)

    def process_batch():
        if heartbeat.state == "active":
            run_step(release)
            time.sleep(0.01)
        return False

    session = SimpleNamespace(is_outdated=False, process_batch=process_batch, finish=lambda: None)
    with run_as_leader(heartbeat, lambda lease: session, threading.Event()):
        try:
            wait_until(lambda: heartbeat.state == "active", 20)
            yield heartbeat, release
        finally:
            release.set()


def compute_until(release):
    while not release.is_set():
        sum(range(1000))


@pytest.mark.parametrize(
    ("run_step", "allows_long_steps"),
    [(compute_until, False), pytest.param(threading.Event.wait, True, marks=needs_thread_cpu_clock)],
)
def test_stalled_role_is_reported_and_stops_renewing_lease(running_site, monkeypatch, run_step, allows_long_steps):
    client, keys, clock = running_site.client, running_site.keys, running_site.redis_context.clock
    with run_role_with_long_step(running_site, monkeypatch, run_step, allows_long_steps) as (heartbeat, release):
        wait_until(lambda: read_workers(client, keys, clock())[0].state == "stalled", 20)
        assert not heartbeat.is_healthy
        wait_until(lambda: client.ttl(keys.get_lease_key("archivist")) <= 3, 20)
        release.set()
        wait_until(lambda: heartbeat.is_healthy, 20)


@needs_thread_cpu_clock
def test_long_step_that_uses_cpu_time_is_not_stalled(running_site, monkeypatch):
    with run_role_with_long_step(running_site, monkeypatch, compute_until, True) as (heartbeat, _):
        time.sleep(2.5)
        assert heartbeat.get_state() == ("active", None)
