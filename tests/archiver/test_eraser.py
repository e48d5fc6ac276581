"""An erasure removes all data of one person, and none of anyone else."""

import gc
import struct

import numpy as np
import pytest

from crosscam.archive import removal
from crosscam.archive.people import list_appearances
from crosscam.client import Subscription
from crosscam.errors import CrosscamError
from crosscam.linking.embedding_sum import EmbeddingSum
from crosscam.linking.gallery_index import GalleryIndex
from crosscam.linking.tracklet import Tracklet
from crosscam.messages.types import Command, TrackletKey
from crosscam.redis_store.watchlist import Watchlist
from crosscam.redis_store.work_stream import send_command
from crosscam_workers.archiver import eraser
from crosscam_workers.runtime.audit import AuditLog
from people import create_embedding, create_fake_jpeg, create_tracklet
from running import drain_session, find_in_files

IN_VIEW_TIME = 990
"""The time in `RunningSite.send_observations` of someone who is still in view."""


def test_erased_track_stays_erased_after_occlusion_and_restart(running_site):
    running_site.process_observations(create_tracklet(1, "door", 1, 0))
    running_site.forget_identity(1)
    running_site.process_observations(
        create_tracklet(1, "door", 1, 5), create_tracklet(1, "door", 1, 10), create_tracklet(2, "door", 2, 10)
    )
    assert list(running_site.read_archived_identities()) == [("door", 2)]


@pytest.mark.parametrize(
    ("later_tracklets", "expected"),
    [
        ([(1, 3), (3, 4)], {(2, 2), (3, 4)}),  # the erased person gets a new track, and another person arrives
        ([(2, 1), (1, 2)], {(2, 2), (2, 1)}),  # the two tracks swap people
    ],
)
def test_erasure_applies_to_person_in_view_across_tracks(running_site, later_tracklets, expected):
    matcher = running_site.start_matcher()
    running_site.send_observations(
        create_tracklet(1, "door", 1, IN_VIEW_TIME), create_tracklet(2, "door", 2, IN_VIEW_TIME + 0.1)
    )
    running_site.forget_identity(1, matcher)
    running_site.send_observations(
        *(create_tracklet(person, "door", track, IN_VIEW_TIME + 4) for person, track in later_tracklets)
    )
    drain_session(matcher)
    drain_session(running_site.start_archiver())
    rows = running_site.archive.execute("SELECT jpeg, track FROM sightings JOIN crops USING (id)")
    assert set(rows) == {(create_fake_jpeg(person), track) for person, track in expected}


def test_refused_erasure_changes_nothing_and_is_audited_as_refused(running_site):
    running_site.process_observations(create_tracklet(1, "door", 1, 0), create_tracklet(2, "hall", 1, 5))
    running_site.client.xadd(running_site.keys.dead_letters, {"data": "kept"})
    with running_site.run_role_threads():
        running_site.edit_service.merge_identities(running_site.archive, 1, 2)
        expected_events = running_site.read_events()
        for identity in (2, 77):
            with pytest.raises(CrosscamError):
                running_site.edit_service.erase_person(identity)
    assert (running_site.read_events(), running_site.read_alerts()) == (expected_events, [])
    assert running_site.client.xlen(running_site.keys.dead_letters) == 1
    assert [entry["outcome"] for entry in AuditLog(running_site.archive.directory).read_latest_entries(9)] == [
        "refused",
        "refused",
        "done",
    ]


def test_merge_cannot_add_someone_to_a_pending_erasure(running_site):
    running_site.process_observations(create_tracklet(1, "door", 1, 0), create_tracklet(2, "hall", 1, 5))
    for command in (Command("a", "forget", 1), Command("b", "merge", 1, 2)):
        send_command(running_site.client, running_site.keys, command)
    running_site.process_observations()
    assert running_site.read_archived_identities() == {("hall", 1): 2}
    assert b"person 1 is being erased" in running_site.client.get(running_site.keys.get_reply_key("b"))


def test_pending_erasure_survives_deletion_of_work_stream(running_site):
    running_site.process_observations(create_tracklet(1, "door", 1, 0))
    send_command(running_site.client, running_site.keys, Command("a", "forget", 1))
    running_site.client.delete(running_site.keys.observations)
    running_site.process_observations()
    assert (running_site.read_archived_identities(), running_site.client.hlen(running_site.keys.commands)) == ({}, 0)


def test_erasure_interrupted_by_a_crash_is_completed_and_announced_once(running_site, monkeypatch):
    running_site.process_observations(create_tracklet(1, "door", 1, 0))
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(eraser, "purge_deleted", lambda *_: 1 / 0)
        running_site.forget_identity(1)
    (command_id,) = running_site.client.hkeys(running_site.keys.erasures)
    running_site.process_observations()
    assert b'"appearances": 1' in running_site.client.get(running_site.keys.get_reply_key(command_id.decode()))
    assert (
        [event.kind for event in running_site.read_events()]
        == [alert.when for alert in running_site.read_alerts()]
        == ["forget"]
    )


def test_archive_rewrite_is_retried_after_insufficient_disk_space(running_site, monkeypatch):
    running_site.process_observations(create_tracklet(1, "door", 1, 0))
    with monkeypatch.context() as patch:
        patch.setattr(removal, "get_min_free_bytes", lambda _: 2**62)
        assert not running_site.forget_identity(1)["archive_rewritten"]
    assert running_site.archive.get_metadata("needs rewrite")
    running_site.process_observations()
    assert not running_site.archive.get_metadata("needs rewrite")


def test_erasure_removes_camera_and_times_from_all_files(running_site):
    running_site.client.config_set("rdbcompression", "no")
    running_site.add_watch(1)
    running_site.process_observations(
        create_tracklet(2, "door", 1, 0),
        create_tracklet(1, "secret-camera", 1, 5.25),
        create_tracklet(3, "door", 2, 10),
    )
    byte_patterns = [
        b"secret-camera/1/",
        struct.pack(">d", running_site.start + 5.25),
        str(running_site.start + 5.25).encode(),
    ]
    assert all(find_in_files(running_site.archive.directory, pattern) for pattern in byte_patterns)
    running_site.forget_identity(2)
    assert [pattern for pattern in byte_patterns if find_in_files(running_site.archive.directory, pattern)] == []


def test_erasure_notice_lists_identities_and_alerts(running_site):
    running_site.add_watch(1)
    running_site.process_observations(create_tracklet(1, "door", 1, 0), create_tracklet(2, "hall", 1, 5))
    send_command(running_site.client, running_site.keys, Command("a", "merge", 1, 2))
    with Subscription(running_site.redis_context.url, "pager") as subscription:
        (alert,) = subscription.poll()
        running_site.forget_identity(1)
        *_, notice = subscription.poll()
    assert (notice.when, notice.erased_identities, notice.erased_alerts[0]) == ("forget", (1, 2), alert.id)
    assert (notice.withdraws, notice.crop_jpeg) == (notice.id, None)


def test_erasure_keeps_alert_of_previously_split_appearance(running_site):
    running_site.add_watch(77, identity=1)
    running_site.process_observations(create_tracklet(1, "door", 1, 0), create_tracklet(1, "hall", 1, 5))
    Watchlist(running_site.client, running_site.keys).remove(
        Watchlist(running_site.client, running_site.keys).list_watches()[0].id
    )
    with running_site.run_role_threads():
        running_site.edit_service.split_appearance(
            running_site.archive, list_appearances(running_site.archive, 1)[1].id
        )
        running_site.edit_service.erase_person(1)
    assert [alert.camera for alert in running_site.read_alerts() if alert.when == "watched"] == ["hall"]


def test_matcher_keeps_no_reference_to_erased_tracklet(running_site):
    matcher = running_site.start_matcher()
    running_site.send_observations(create_tracklet(2, "door", 1, 0), create_tracklet(4321, "door", 1, 4))
    send_command(
        running_site.client,
        running_site.keys,
        Command("a", "split", 1, None, (TrackletKey("door", 1, running_site.start + 4),)),
    )
    running_site.forget_identity(2, matcher)
    gc.collect()
    crops = {candidate.exemplar.crop_jpeg for candidate in gc.get_objects() if type(candidate) is Tracklet}
    assert (create_fake_jpeg(2) in crops, create_fake_jpeg(4321) in crops) == (True, False)


def test_gallery_index_keeps_no_copy_of_removed_vectors():
    index = GalleryIndex()
    for identity in range(1, 9):
        index.set_entry((identity, "door"), EmbeddingSum(create_embedding(identity), 1.0))
    for identity in range(1, 9):
        index.set_entry((identity, "door"), None)
    assert not any(array.any() for array in vars(index).values() if isinstance(array, np.ndarray))
