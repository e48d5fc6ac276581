"""A real Redis server whose clock is stepped, by a preloaded library that shifts `gettimeofday`."""

import dataclasses
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from crosscam.redis_store import clock, stream_backup
from crosscam.redis_store.clock import SiteClock
from crosscam.redis_store.gallery_store import load_gallery
from crosscam.redis_store.lease import LEASE_SECONDS, Lease
from crosscam.redis_store.watchlist import Watchlist
from crosscam_workers.ingest.outbox import Outbox
from crosscam_workers.matcher import role as matcher
from crosscam_workers.runtime.audit import AuditLog
from crosscam_workers.runtime.expiry import expire_directory
from crosscam_workers.runtime.heartbeat import WorkerHeartbeat
from crosscam_workers.runtime.status import read_site_status
from footage import wait_until
from people import create_tracklet
from running import drain_session, open_running_site

pytestmark = pytest.mark.skipif(sys.platform != "linux" or not shutil.which("cc"), reason="needs Linux and cc")
SHIM = Path(__file__).parents[1] / "clock_shim.c"
DAY = 86_400


@pytest.fixture
def site(tmp_path, monkeypatch):
    shift_link = f'-DSHIFT_LINK="{tmp_path / "shift"}"'
    subprocess.run(["cc", "-shared", "-fPIC", shift_link, "-o", tmp_path / "shift.so", SHIM], check=True)
    monkeypatch.setenv("LD_PRELOAD", str(tmp_path / "shift.so"))
    monkeypatch.setattr(matcher, "_MAINTENANCE_INTERVAL_SECONDS", 0)
    with open_running_site(tmp_path / "data") as site:
        yield site


@pytest.fixture
def shift_clock(site, tmp_path):
    if "shift.so" not in Path(f"/proc/{site.client.info()['process_id']}/maps").read_text():
        pytest.skip("needs a Redis server that is linked dynamically")

    def set_shift(seconds):
        (tmp_path / "next").symlink_to(str(seconds))
        (tmp_path / "next").replace(tmp_path / "shift")
        wait_until(lambda: abs(site.client.time()[0] - time.time() - seconds) < 5, 30)  # the server caches its time

    return set_shift


def test_site_clock_ignores_steps_until_site_restarts(site, shift_clock):
    first, second = site.redis_context.clock, SiteClock(site.client, site.keys)
    second.synchronise()
    for seconds in (-600, 30 * DAY, 7200):
        shift_clock(seconds)
        started_after_step = SiteClock(site.client, site.keys)
        started_after_step()
        for worker in (first, second, started_after_step):
            worker.synchronise()
        for process in (first, second, started_after_step, SiteClock(site.client, site.keys)):
            assert process() == pytest.approx(time.time(), abs=2)
            assert process.get_server_time() == pytest.approx(time.time() + seconds, abs=2)
    assert 0 < site.client.ttl(site.keys.clock) <= 10
    site.client.delete(site.keys.clock)
    assert SiteClock(site.client, site.keys)() == pytest.approx(time.time() + 7200, abs=2)


@pytest.mark.parametrize(
    ("correction", "elapsed", "expected"), [(600, 2000, 500), (-600, 2000, -500), (600, DAY, 0), (-DAY, DAY, -DAY)]
)
def test_correction_of_up_to_one_hour_is_slewed(correction, elapsed, expected):
    assert clock._compute_correction(b"%d 1000" % correction, 1000 + elapsed) == expected


@pytest.mark.parametrize("seconds", [-600, -30 * DAY, 7200, 30 * DAY])
def test_linking_alerts_and_storage_continue_after_step(site, shift_clock, seconds):
    watch, session, archiver = site.add_watch(1, seconds=600), site.start_matcher(), site.start_archiver()
    site.send_observations(create_tracklet(1, "door", 1, 0), create_tracklet(2, "door", 2, 0))
    while session.process_batch() or archiver.process_batch():
        pass
    shift_clock(seconds)
    site.redis_context.clock.synchronise()
    with Outbox(WorkerHeartbeat(site.redis_context, "ingest", "test"), 3600) as outbox:
        observations = create_tracklet(1, "hall", 1, 990)
        outbox.put_work(
            dataclasses.replace(observation, time=site.start + observation.time, since=site.start + 990)
            for observation in observations
        )
    while session.process_batch() or archiver.process_batch():
        pass
    session.finish()
    assert site.read_archived_identities() == {("door", 1): 1, ("door", 2): 2, ("hall", 1): 1}
    assert [alert.camera for alert in site.read_alerts()] == ["door", "hall"]
    assert len(site.read_events()) == 4
    assert len(load_gallery(site.client, site.keys).tracklets) == 3
    assert [entry.id for entry in Watchlist(site.client, site.keys).list_watches()] == [watch.id]
    assert site.client.ttl(site.keys.get_watch_key(watch.id)) == pytest.approx(600, abs=60)
    with WorkerHeartbeat(site.redis_context, "matcher", "test"):
        assert any("clock was set" in problem for problem in read_site_status(site.redis_context)["problems"])


def test_matcher_restores_gallery_with_future_timestamps(site, shift_clock):
    site.process_observations(create_tracklet(1, "door", 1, 0))
    site.client.delete(site.keys.journal)  # as when it expires
    shift_clock(-7200)
    site.redis_context = dataclasses.replace(site.redis_context, clock=SiteClock(site.client, site.keys))
    site.start -= 7200
    site.process_observations(create_tracklet(2, "door", 2, 0), create_tracklet(2, "hall", 1, 5))
    assert site.read_archived_identities() == {("door", 1): 1, ("door", 2): 2, ("hall", 1): 2}


def test_audit_log_expires_by_site_time(site):
    audit_log = AuditLog(site.archive.directory)
    audit_log.record_action("test", "search")
    expire_directory(site.archive, time.time() + 300 * DAY)
    assert len(audit_log.read_latest_entries(1)) == 1
    expire_directory(site.archive, time.time() + 400 * DAY)
    assert audit_log.read_latest_entries(1) == []


def test_backward_step_does_not_extend_dead_holders_lease(site, shift_clock):
    dead, standby = (Lease(site.client, site.keys, "job", owner) for owner in "ab")
    dead.acquire()
    shift_clock(-600)
    assert not standby.acquire()
    assert site.client.ttl(site.keys.get_lease_key("job")) <= LEASE_SECONDS


def publish_alerts(site):
    """Return a running matcher that has published an event and an alert for each of three people."""
    session = site.start_matcher()
    for person in (1, 2, 3):
        site.add_watch(person, seconds=600)
        site.send_observations(create_tracklet(person, "door", person, 900 + 5 * person))
    drain_session(session)
    return session


def expire_streams(site, shift_clock):
    shift_clock(30 * DAY)
    site.redis_context.clock.synchronise()
    assert not site.client.exists(site.keys.events, site.keys.alerts)


def test_forward_step_keeps_entry_ids_and_ttl_of_streams_from_earlier_matcher(site, shift_clock, monkeypatch):
    monkeypatch.setattr(stream_backup, "_PAGE_ENTRY_COUNT", 2)
    publish_alerts(site)
    session, streams = site.start_matcher(), (site.keys.events, site.keys.alerts)
    for _ in range(2):
        session.process_batch()
    expected = [site.client.xrange(stream) for stream in streams]
    expire_streams(site, shift_clock)
    session.process_batch()
    assert [site.client.xrange(stream) for stream in streams] == expected
    assert list(map(len, expected)) == [3, 3]
    assert all(0 < site.client.ttl(stream) <= DAY for stream in streams)
    assert not site.client.exists(site.keys.stream_restore)


@pytest.mark.parametrize(("has_seen_erasure", "expected_identities"), [(True, [2, 3, None]), (False, [])])
def test_forward_step_does_not_restore_erased_alert(site, shift_clock, has_seen_erasure, expected_identities):
    session = publish_alerts(site)
    site.forget_identity(1, session)
    if has_seen_erasure:
        session.process_batch()
    expire_streams(site, shift_clock)
    session.process_batch()
    assert [alert.identity for alert in site.read_alerts()] == expected_identities
