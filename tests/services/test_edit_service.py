import base64
import dataclasses

import pytest

from crosscam.archive.people import list_appearances
from crosscam.archive.vectors import encode_vector
from crosscam.errors import CrosscamError, NotFoundError
from crosscam.messages.types import Command
from crosscam.redis_store.work_stream import send_command
from people import create_embedding, create_fake_jpeg, create_tracklet
from running import find_in_files, open_running_site


def test_manual_merge_survives_reclustering(running_site):
    running_site.process_observations(create_tracklet(1, "door", 1, 0), create_tracklet(2, "hall", 1, 5))
    with running_site.run_role_threads():
        assert running_site.edit_service.merge_identities(running_site.archive, 2, 1) == 1
    running_site.process_observations(create_tracklet(2, "hall", 1, 9), create_tracklet(1, "door", 2, 20))
    assert set(running_site.read_archived_identities().values()) == {1}
    assert "split" not in {event.kind for event in running_site.read_events()}


def test_manual_split_survives_reclustering(running_site):
    running_site.process_observations(create_tracklet(1, "door", 1, 0), create_tracklet(1, "hall", 1, 5))
    with running_site.run_role_threads():
        assert (
            running_site.edit_service.split_appearance(
                running_site.archive, list_appearances(running_site.archive, 1)[1].id
            )
            == 2
        )
        with pytest.raises(CrosscamError, match="only appearance"):
            running_site.edit_service.split_appearance(
                running_site.archive, list_appearances(running_site.archive, 1)[0].id
            )
    running_site.process_observations(create_tracklet(1, "hall", 1, 9), create_tracklet(1, "door", 1, 9))
    tracklets = running_site.archive.execute(
        "SELECT camera, identity FROM sightings WHERE since < ?", running_site.start + 9
    )
    assert sorted(tracklets) == [("door", 1), ("hall", 2)]


def test_manual_merge_resolves_identities_of_earlier_merges(running_site):
    running_site.process_observations(*(create_tracklet(person, "door", person, 5 * person) for person in (1, 2, 3)))
    for name, pair in enumerate([(1, 2), (2, 3), (1, 3)]):
        send_command(running_site.client, running_site.keys, Command(str(name), "merge", *pair))
    running_site.process_observations()
    assert set(running_site.read_archived_identities().values()) == {1}
    assert running_site.client.get(running_site.keys.get_reply_key("2")) == b'{"identity": 1}'


def test_corrections_apply_to_identities_expired_from_gallery(tmp_path):
    with open_running_site(tmp_path, matcher={"gallery_seconds": 60}) as running_site:
        running_site.process_observations(
            create_tracklet(1, "door", 1, 0), create_tracklet(1, "hall", 1, 5), create_tracklet(2, "yard", 1, 10)
        )
        with running_site.run_role_threads():
            running_site.edit_service.split_appearance(
                running_site.archive, list_appearances(running_site.archive, 1)[1].id
            )
            running_site.edit_service.merge_identities(running_site.archive, 3, 2)
        assert running_site.read_archived_identities() == {("door", 1): 1, ("hall", 1): 2, ("yard", 1): 2}


def test_erasure_removes_all_bytes_and_replay_restores_none(running_site):
    running_site.client.config_set("rdbcompression", "no")  # or the search below would find nothing either way
    directory, later = running_site.archive.directory, create_tracklet(1, "hall", 1, 100)
    later[0] = dataclasses.replace(
        later[0], embedding=create_embedding(99), quality=0.1
    )  # initially assigned a new identity
    own_tracklets = create_tracklet(1, "door", 1, 0, beside=[2]), later
    running_site.add_watch(2)
    running_site.add_watch(1, identity=1)
    running_site.process_observations(
        *own_tracklets, create_tracklet(2, "door", 2, 1, beside=[1]), create_tracklet(3, "door", 3, 500)
    )
    running_site.client.xadd(running_site.keys.dead_letters, {"data": create_fake_jpeg(1)})
    embedding, code = running_site.archive.execute(
        "SELECT embedding, code FROM vectors JOIN sightings USING (id)"
    ).fetchone()
    jpeg_prefix = create_fake_jpeg(1)[:60]
    byte_patterns = [
        jpeg_prefix,
        base64.b64encode(jpeg_prefix),
        embedding[:64],
        code[:32],
        encode_vector(own_tracklets[0][0].embedding)[:64],
    ]
    byte_patterns += [b"context of door 1", b"context of door 2", b"label 1"]
    running_site.archive.execute("PRAGMA wal_checkpoint")
    assert all(find_in_files(directory, pattern) for pattern in byte_patterns)

    with running_site.run_role_threads():
        erased = running_site.edit_service.erase_person(1)
        assert not [pattern for pattern in byte_patterns if find_in_files(directory, pattern)]
    assert (erased.appearances, erased.archive_rewritten, erased.redis_rewritten) == (2, True, True)
    running_site.process_observations(*own_tracklets)
    assert not [pattern for pattern in byte_patterns if find_in_files(directory, pattern)]
    assert running_site.read_archived_identities() == {("door", 2): 2, ("door", 3): 4}
    assert [(alert.when, alert.label) for alert in running_site.read_alerts()] == [
        ("watched", "label 2"),
        ("forget", None),
    ]
    assert [(event.kind, event.identity) for event in running_site.read_events()] == [
        ("appearance", 2),
        ("appearance", 4),
        ("forget", 1),
    ]
    assert find_in_files(directory, create_fake_jpeg(2)[:60]) and find_in_files(directory, b"context of door 3")


def test_erasure_rejects_unknown_or_merged_identity(running_site):
    running_site.process_observations(create_tracklet(1, "door", 1, 0), create_tracklet(2, "hall", 1, 5))
    with running_site.run_role_threads():
        running_site.edit_service.merge_identities(running_site.archive, 1, 2)
        with pytest.raises(CrosscamError, match="merged into person 1"):
            running_site.edit_service.erase_person(2)
        with pytest.raises(NotFoundError):
            running_site.edit_service.erase_person(77)
    assert len(running_site.read_archived_identities()) == 2
