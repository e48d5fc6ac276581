"""An erasure holds for another analysis of the same recording, whose frames and boxes differ."""

import dataclasses

import numpy as np
import pytest

from crosscam.archive.database import Archive
from crosscam.archive.erasure import erase_person
from crosscam.archive.recordings import finalise_run, register_recordings
from crosscam.archive.removal import delete_expired_rows
from crosscam.archive.writing import apply_journal_entry, upsert_origin
from crosscam.linking.tracklet import Tracklet, UpdateLevel
from crosscam.messages.types import TRACK_RANGE_SIZE, JournalEntry
from people import create_observation


def create_path(left=0, speed=2, frames=range(1, 101, 2), margin=0):
    """Return the path of a box of 40 × 100 pixels that moves by `speed` pixels per frame."""
    lefts = left + speed * np.array(frames, float)
    corners = [lefts - margin, 0 * lefts - margin, lefts + 40 + margin, 0 * lefts + 100 + margin]
    return np.column_stack([frames, *corners])


def create_second_path(**options):
    return create_path(**{"frames": range(4, 110, 5), "margin": 3, **options})


@pytest.fixture
def archive(tmp_path):
    archive = Archive(tmp_path, create=True)
    archive.set_metadata("redis", "origin")
    return archive


def run_analysis(archive, run_number, tracklets, key="file 1", has_paths=True):
    """Archive (identity, path) pairs and repeat the erasures. Return the indices of the pairs that remain."""
    first_track, records = run_number * TRACK_RANGE_SIZE, []
    register_recordings(archive, {"door": key}, first_track, 0)
    for index, (identity, path) in enumerate(tracklets):
        frame, *box = path[len(path) // 2].tolist()
        observation = create_observation(identity, "door", first_track + index, 0)
        observation = dataclasses.replace(observation, frame=int(frame), box=tuple(box))
        records.append(Tracklet.from_observation(observation, identity).to_record(UpdateLevel.EXEMPLAR))
    with archive.write_transaction():
        apply_journal_entry(archive, upsert_origin(archive, "origin", 0), JournalEntry("test", records, [], [], {}), 0)

    def read_path(camera, track, start, end):
        return tracklets[track - first_track][1]

    for identity in finalise_run(archive, first_track, True, 0, lambda: 999, read_path if has_paths else None):
        erase_person(archive, identity, 0)
    rows = archive.execute("SELECT track FROM sightings WHERE track >= ? ORDER BY track", first_track)
    return [track - first_track for (track,) in rows]


@pytest.mark.parametrize("has_paths", [True, False], ids=["paths", "best crop only"])
@pytest.mark.parametrize("is_expired", [False, True])
@pytest.mark.parametrize(
    "other", [{"left": 12}, {"left": 160, "speed": -2}, {"left": 500}], ids=["companion", "crossing", "distant"]
)
def test_second_analysis_erases_only_erased_person(archive, other, is_expired, has_paths):
    run_analysis(archive, 0, [(1, create_path()), (2, create_path(**other))], has_paths=has_paths)
    erase_person(archive, 1, 2)
    if is_expired:  # the other person's tracklets, but not yet the erased paths
        delete_expired_rows(archive, 1)
    assert run_analysis(archive, 1, [(3, create_second_path()), (4, create_second_path(**other))]) == [1]


@pytest.mark.parametrize("other", [{"left": 8}, {"left": 204, "speed": -2}], ids=["companion", "crossing"])
def test_other_person_is_kept_if_erased_person_is_not_detected(archive, other):
    run_analysis(archive, 0, [(1, create_path()), (2, create_path(**other))])
    erase_person(archive, 1, 0)
    assert run_analysis(archive, 1, [(3, create_second_path(**other))]) == [0]


def test_wrongly_linked_person_is_kept_and_newly_detected_tracklet_is_erased(archive):
    other_path = create_path(left=500, frames=range(200, 230))
    run_analysis(archive, 0, [(1, create_path()), (2, other_path)])
    erase_person(archive, 1, 0)
    paths = create_second_path(), other_path + 1, create_path(frames=range(120, 140))
    assert run_analysis(archive, 1, [(3, path) for path in paths]) == [1]


def test_erased_paths_expire(archive):
    run_analysis(archive, 0, [(1, create_path())])
    erase_person(archive, 1, 2)
    delete_expired_rows(archive, 3)
    assert archive.fetch_value("SELECT count(*) FROM erased_paths") == 0


def test_erasure_does_not_apply_to_other_recording(archive):
    run_analysis(archive, 0, [(1, create_path())])
    erase_person(archive, 1, 0)
    assert run_analysis(archive, 1, [(2, create_path())], key="file 2") == [0]
