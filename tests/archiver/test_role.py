import numpy as np
import pytest

from crosscam.archive.database import Archive
from crosscam.export.identities import IdentityHistory
from crosscam.redis_store.lease import SupersededError
from footage import wait_until
from people import create_tracklet


@pytest.mark.parametrize("seed", range(4))
def test_archive_matches_events_after_merges_splits_and_restarts(running_site, seed):
    rng = np.random.default_rng(seed)
    crops = [
        crop
        for track in range(1, 12)
        for camera, start in [(rng.choice(["door", "hall"]), int(rng.integers(12)))]
        for part in range(rng.integers(1, 4))
        for crop in create_tracklet(int(rng.integers(1, 5)), str(camera), track, start + 2 * part, 2)
    ]
    crops.sort(key=lambda crop: crop.time)
    for part in np.array_split(crops, 3):
        running_site.process_observations(part)
    history = IdentityHistory(running_site.read_events())
    rows = running_site.archive.execute("SELECT camera, track, since, identity FROM sightings").fetchall()
    assert len(rows) == len({crop.key for crop in crops})
    assert "split" in {event.kind for event in running_site.read_events()}
    for camera, track, since, identity in rows:
        assert history.identities(camera, track, np.array([since]))[0] == identity


def test_archiver_skips_applied_entry_after_crash_before_trim(running_site):
    running_site.process_observations(create_tracklet(1, "door", 1, 0), create_tracklet(2, "hall", 1, 5))
    running_site.send_observations(create_tracklet(1, "hall", 2, 20))
    running_site.start_matcher().process_batch()
    ((entry, fields),) = running_site.client.xrange(running_site.keys.journal)
    running_site.start_archiver().process_batch()
    running_site.archive.execute("UPDATE sightings SET identity = 9 WHERE track = 2")
    running_site.client.delete(running_site.keys.journal)
    running_site.client.xadd(running_site.keys.journal, fields, id=entry)
    old, new = running_site.start_archiver(), running_site.start_archiver()
    with pytest.raises(SupersededError):
        old.process_batch()
    assert new.process_batch()
    assert running_site.read_archived_identities()["hall", 2] == 9


def test_archiver_blocks_on_full_disk_until_space_is_free(running_site, monkeypatch):
    page_limit, connect = [running_site.archive.fetch_value("PRAGMA page_count")], Archive.connection.fget

    def connect_with_page_limit(archive):
        connect(archive).execute(f"PRAGMA max_page_count = {page_limit[0]}")
        return connect(archive)

    monkeypatch.setattr(Archive, "connection", property(connect_with_page_limit))
    with running_site.run_role_threads() as supervisor:
        running_site.send_observations(
            *(create_tracklet(person, "door", person, 5 * person) for person in range(1, 30))
        )
        wait_until(lambda: "disk is full" in (supervisor.heartbeats[0].problem or ""), 20)
        page_limit[0] = 10**6
        wait_until(lambda: len(running_site.read_archived_identities()) == 29, 20)
    assert supervisor.heartbeats[0].problem is None
