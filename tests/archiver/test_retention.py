"""Data is kept until its retention period ends, and deleted afterwards."""

import dataclasses
import os
import threading
import time

import pytest

from crosscam.archive.removal import get_used_bytes
from crosscam.config.site import Site
from crosscam_workers.runtime.private_redis import find_snapshot
from crosscam_workers.runtime.site_storage import SiteStorage
from crosscam_workers.runtime.status import read_site_status
from crosscam_workers.services.supervisor import Supervisor
from footage import wait_until
from people import create_fake_jpeg, create_tracklet
from running import create_synthetic_site, drain_session, find_in_files, open_running_site

RULES = [{"when": "enters", "cameras": ["door"]}]


def store_settings(directory, site, is_role=True):
    storage = SiteStorage(directory, None, site)
    with (
        storage.open_redis(create=True) as redis_context,
        storage.open_writable_archive(redis_context, storage.load_site(redis_context, is_role=is_role)) as archive,
    ):
        return Site.from_stored_json(archive.get_metadata("site"))


@pytest.mark.parametrize(
    ("archive_section", "is_role", "expected_days", "expected_rule_count"),
    [
        ({}, True, 90, 0),
        ({"days": 7}, True, 7, 0),
        ({}, False, 90, 1),
        ({"days": 7}, False, 90, 1),
        ({"days": 120}, False, 120, 1),
    ],
)
def test_only_role_with_explicit_value_shortens_retention(
    tmp_path, archive_section, is_role, expected_days, expected_rule_count
):
    store_settings(tmp_path, create_synthetic_site(archive={"days": 90}, matcher={"event_seconds": 1e6}, rules=RULES))
    site = store_settings(tmp_path, create_synthetic_site(archive=archive_section), is_role)
    assert (site.archive.days, site.matcher.event_seconds, len(site.rules)) == (expected_days, 1e6, expected_rule_count)


def test_journal_is_retained_for_archive_retention_period(running_site):
    running_site.send_observations(create_tracklet(1, "door", 1, 0))
    drain_session(running_site.start_matcher())
    clock = running_site.redis_context.clock
    running_site.replace_clock(lambda: clock() + 6 * 86_400)
    drain_session(running_site.start_matcher())
    assert running_site.client.ttl(running_site.keys.journal) > 6 * 86_400
    drain_session(running_site.start_archiver())
    assert running_site.read_archived_identities() == {("door", 1): 1}


@pytest.mark.parametrize("command", ["hub", "delete_expired"])
def test_opening_idle_directory_deletes_expired_data_from_all_files(tmp_path, command):
    store_settings(tmp_path, create_synthetic_site(matcher={"event_seconds": 1000}))
    with open_running_site(tmp_path) as running_site:
        running_site.process_observations(create_tracklet(1, "door", 1, 0))
        running_site.client.delete(
            running_site.keys.gallery, running_site.keys.events, running_site.keys.get_lease_key("archivist")
        )
        running_site.client.xadd(
            running_site.keys.alerts, {"json": "expired alert"}, id=f"{(running_site.start - 99) * 1000}-0"
        )
        running_site.client.xadd(running_site.keys.alerts, {"json": "recent alert"})
        running_site.archive.execute("UPDATE sightings SET stored = stored - 8 * 86400")
    os.utime(find_snapshot(tmp_path / "redis"), (0, time.time() - 1001))
    if command == "hub":
        with SiteStorage(tmp_path).open_redis():
            pass
    else:
        SiteStorage(tmp_path).delete_expired()
    assert find_in_files(tmp_path, create_fake_jpeg(1)[:60]) + find_in_files(tmp_path, b"expired") == []
    assert find_in_files(tmp_path, b"recent")


def test_archiver_rewrites_files_of_shared_redis_hourly(running_site):
    running_site.client.config_set("rdbcompression", "no")
    clock, offsets = running_site.redis_context.clock, [0]
    running_site.redis_context = dataclasses.replace(running_site.redis_context, is_private=False, directory=None)
    running_site.replace_clock(lambda: clock() + offsets[-1])
    archiver = running_site.start_archiver()
    running_site.client.set("crop", "expired crop")
    running_site.client.delete("crop")
    for offset, is_expected in ((0, True), (3500, True), (3700, False)):
        offsets.append(offset)
        archiver.process_batch()
        assert bool(find_in_files(running_site.archive.directory, b"expired crop")) == is_expected


def test_standby_archiver_applies_latest_stored_retention(running_site):
    running_site.process_observations(create_tracklet(1, "door", 1, 0), create_tracklet(2, "door", 2, 5))
    running_site.archive.execute("UPDATE sightings SET stored = stored - 86400 * (CASE id WHEN 1 THEN 91 ELSE 30 END)")
    running_site.archive.set_metadata("site", create_synthetic_site(archive={"days": 90}).to_stored_json())
    running_site.client.set(running_site.keys.get_lease_key("archivist"), "another")
    with Supervisor(running_site.redis_context, running_site.models, threading.Event()) as supervisor:
        supervisor.start_archiver(running_site.archive, running_site.site)
        wait_until(lambda: supervisor.heartbeats[0].state == "standby", 20)
    assert running_site.read_archived_identities() == {("door", 2): 2}


def test_size_limit_evicts_oldest_and_is_reported(tmp_path):
    with open_running_site(tmp_path, archive={"max_gigabytes": 0.0005}) as running_site:
        crops = [create_tracklet(person, "door", person, 5 * person, 0.5)[0] for person in range(1, 41)]
        running_site.send_observations([dataclasses.replace(crop, crop_jpeg=bytes(20_000)) for crop in crops])
        with running_site.run_role_threads():
            wait_until(lambda: "size limit" in str(read_site_status(running_site.redis_context)["problems"]), 20)
        tracks = [track for _, track in running_site.read_archived_identities()]
        assert 400_000 < get_used_bytes(running_site.archive) <= 500_000
        assert tracks == list(range(tracks[0], 41))
