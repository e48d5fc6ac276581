"""Footage that is analysed twice is archived once."""

import pytest

from crosscam.archive.indexed_files import FULLY_INDEXED
from crosscam.archive.people import resolve_identity
from crosscam.archive.recordings import finalise_run, register_recordings
from crosscam.linking.tracklet import Tracklet, UpdateLevel
from crosscam.messages.codec import decode, encode_message
from crosscam.messages.types import TRACK_RANGE_SIZE, Command, Observation
from crosscam.redis_store.work_stream import send_command
from crosscam_workers.offline.indexing.index_writer import IndexedFile, IndexWriter
from crosscam_workers.offline.recording_keys import compute_file_key
from people import create_observation, create_tracklet


@pytest.fixture
def recording_path(tmp_path):
    (path := tmp_path / "door.mp4").write_text("footage")
    return path


def run_recording(running_site, recording_path, run_number, people=(1, 2), is_complete=True):
    """Archive one run. If `is_complete` is None, simulate a run that is killed before `finalise_run`."""
    first_track = run_number * TRACK_RANGE_SIZE
    running_site.start_archiver()
    running_site.client.delete(running_site.keys.gallery)
    register_recordings(
        running_site.archive,
        {"door": compute_file_key(recording_path)},
        first_track,
        running_site.redis_context.clock(),
    )
    running_site.process_observations(
        *(create_tracklet(person, "door", first_track + person, 10 * person) for person in people)
    )
    if is_complete is not None:
        return finalise_run(
            running_site.archive, first_track, is_complete, running_site.redis_context.clock(), lambda: 999
        )
    return None


def write_people(file, people, indexed_seconds=FULLY_INDEXED):
    crops = [
        decode(encode_message(create_observation(person, "door", person, 10 * person)), Observation)
        for person in people
    ]
    file.write_tracklets(
        [Tracklet.from_observation(crop, crop.track).to_record(UpdateLevel.EXEMPLAR) for crop in crops],
        crops,
        [],
        indexed_seconds,
    )


def list_identities(running_site):
    return [identity for (identity,) in running_site.archive.execute("SELECT identity FROM sightings ORDER BY since")]


def test_second_run_keeps_identities_and_corrections(running_site, recording_path):
    run_recording(running_site, recording_path, 0, people=(1, 2, 3))
    send_command(running_site.client, running_site.keys, Command("a", "merge", 1, 3))
    running_site.process_observations()
    assert run_recording(running_site, recording_path, 1, people=(1, 2, 3)) == set()
    assert list_identities(running_site) == [1, 2, 1]
    assert [resolve_identity(running_site.archive, identity) for identity in (4, 5, 6)] == [1, 2, 1]


def test_complete_run_replaces_killed_run_and_is_not_replaced_by_interrupted_run(running_site, recording_path):
    run_recording(running_site, recording_path, 0, people=[1], is_complete=None)
    run_recording(running_site, recording_path, 1)
    expected = running_site.read_archived_identities()
    run_recording(running_site, recording_path, 2, people=[1], is_complete=False)
    assert (running_site.read_archived_identities(), len(expected)) == (expected, 2)


def test_second_run_returns_identities_to_erase_again(running_site, recording_path):
    run_recording(running_site, recording_path, 0)
    running_site.forget_identity(1)
    assert run_recording(running_site, recording_path, 1) == {3}


def test_run_replaces_indexed_file_and_marks_it_indexed(running_site, recording_path):
    writer = IndexWriter(running_site.redis_context, running_site.archive, "test")
    write_people(IndexedFile(writer, recording_path), (1, 2))
    run_recording(running_site, recording_path, 0)
    assert (list_identities(running_site), IndexedFile(writer, recording_path).indexed_seconds) == (
        [1, 2],
        FULLY_INDEXED,
    )


def test_erasing_indexed_person_keeps_run_with_same_camera_track_and_time(running_site, recording_path):
    running_site.start = 0
    write_people(
        IndexedFile(IndexWriter(running_site.redis_context, running_site.archive, "test"), recording_path), [1]
    )
    running_site.add_watch(2)
    running_site.process_observations(create_tracklet(2, "door", 1, 10))
    running_site.forget_identity(1)
    assert list_identities(running_site) == [2]
    assert [(event.kind, event.identity) for event in running_site.read_events()] == [("appearance", 2), ("forget", 1)]
    assert [alert.when for alert in running_site.read_alerts()] == ["watched", "forget"]


def test_person_erased_during_index_is_not_written_again(running_site, recording_path):
    file = IndexedFile(IndexWriter(running_site.redis_context, running_site.archive, "test"), recording_path)
    write_people(file, (1, 2), indexed_seconds=20)
    running_site.forget_identity(1)
    write_people(file, (1, 2))
    assert list_identities(running_site) == [2]
