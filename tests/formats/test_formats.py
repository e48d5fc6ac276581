"""The data of each release opens with the current code and embedder. Never modify the version-* directories."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import msgpack
import pytest

from crosscam.archive.database import Archive
from crosscam.archive.people import list_appearances, list_recent_people
from crosscam.archive.removal import vacuum_archive
from crosscam.redis_store.watchlist import Watchlist
from crosscam.search.index import SearchFilter
from crosscam_workers.runtime.lazy_models import LazyModels
from crosscam_workers.runtime.site_storage import SiteStorage
from crosscam_workers.services.search_service import SearchService, build_query_from_identity
from people import create_tracklet
from running import open_running_site


def restore_redis(client, stored):
    for key, (kind, value) in stored.items():
        if kind == b"stream":
            for _, fields in value:
                client.xadd(key, fields)
        elif kind == b"hash":
            client.hset(key, mapping=value)
        elif kind == b"zset":
            client.zadd(key, value)
        else:
            (client.sadd(key, *value) if kind == b"set" else client.set(key, value))


@pytest.mark.parametrize(
    "directory", sorted(Path(__file__).parent.glob("version-*")), ids=lambda directory: directory.name
)
def test_stored_site_resumes_processing_and_search(directory, tmp_path, redis_url):
    shutil.copy(directory / "archive.sqlite", tmp_path)
    site, century_seconds = SiteStorage(tmp_path).load_site(), 3.2e9
    with open_running_site(tmp_path, redis_url, matcher={"gallery_seconds": century_seconds}) as running_site:
        restore_redis(running_site.client, msgpack.unpackb((directory / "redis.msgpack").read_bytes()))
        running_site.archive.execute("UPDATE sightings SET stored = ?", running_site.start)
        running_site.models, before = LazyModels(site), running_site.read_events()
        assert [appearance.camera for appearance in list_appearances(running_site.archive, 1)] == ["entrance", "hall"]
        assert [watch.identity for watch in Watchlist(running_site.client, running_site.keys).list_watches()] == [1]
        person_count = len(list_recent_people(running_site.archive, 50))
        running_site.process_observations()
        assert not running_site.client.xlen(running_site.keys.dead_letters)
        assert running_site.read_events()[: len(before)] == before != []
        assert [(alert.label, alert.crop_jpeg[:2]) for alert in running_site.read_alerts()] == [
            ("person 1", b"\xff\xd8")
        ]
        assert len(list_recent_people(running_site.archive, 50)) > person_count
        query_person = build_query_from_identity(running_site.models, running_site.archive, 1)
        matches = SearchService(running_site.archive, site, running_site.models).search(
            "test", query_person, SearchFilter(), 10
        )
        assert sum(match.is_likely for match in matches) == 3


def test_migration_keeps_every_row_and_separates_indexed_tracks(tmp_path):
    shutil.copy(Path(__file__).parent / "version-1" / "archive.sqlite", tmp_path)
    queries = [f"SELECT * FROM {table}" for table in ("crops", "vectors", "merges", "origins")]
    queries += [
        "SELECT id, jpeg FROM contexts",
        "SELECT id, origin, camera, since, until, identity, code FROM sightings",
    ]
    with closing(sqlite3.connect(tmp_path / "archive.sqlite")) as old, old:
        old.execute("INSERT INTO origins VALUES (9, 'file 0', '/door.mp4', NULL, 0)")
        old.execute(
            "INSERT INTO sightings SELECT 99, 9, camera, track, since, until, 99, 0, 0, code FROM sightings LIMIT 1"
        )
        expected = [old.execute(query).fetchall() for query in queries]
    archive = Archive(tmp_path)
    assert vacuum_archive(archive)
    assert [archive.execute(query).fetchall() for query in queries] == expected
    assert (
        archive.fetch_value("SELECT max(n) FROM (SELECT count(*) AS n FROM sightings GROUP BY camera, track, since)")
        == 1
    )
    assert (archive.fetch_value("PRAGMA user_version"), archive.fetch_value("PRAGMA auto_vacuum")) == (2, 2)


def test_version_1_tombstones_and_pending_erasures_still_apply(running_site):
    running_site.process_observations(create_tracklet(2, "hall", 1, 0))
    running_site.client.zadd(running_site.keys.tombstones, {f"door/1/{running_site.start:.1f}": running_site.start})
    pending = {"version": 1, "id": "a", "kind": "forget", "identity": 1, "other": None, "sightings": [], "until": None}
    running_site.client.hset(running_site.keys.erasures, "a", msgpack.packb(pending))
    running_site.process_observations(create_tracklet(1, "door", 1, 0))
    assert running_site.read_archived_identities() == {}
