"""Manual corrections, restarts, erasure and expiry."""

import itertools
import pickle
import weakref

from crosscam.linking.reclustering import run_pass
from crosscam.linking.tracklet import Tracklet, UpdateLevel
from crosscam.linking.trajectories import POSITION, TIME, TRAJECTORY_SECONDS
from crosscam.messages.types import Command, TrackletKey
from linking.replays import (
    corrupt_first_crop,
    create_matcher,
    get_track_identity,
    link_tracklets,
    list_tracklets,
    replay,
    run_deep_pass,
)
from linking.scene import DOOR, HALL, get_plane, record_people, record_track
from people import create_tracklet

SPLIT_HALL_TRACK = Command("split", "split", 1, sightings=(TrackletKey("hall", 1, 0),))


def restart_matcher(matcher):
    """Return a new matcher that has only what the gallery store keeps."""
    restarted = create_matcher(calibration=matcher.calibration, allocate_identity=itertools.count(100).__next__)
    restarted.restore_gallery(
        [Tracklet.from_records([one.to_record(UpdateLevel.EXEMPLAR)]) for one in list_tracklets(matcher)]
    )
    return restarted


def continue_tracks(matcher, door_person, hall_person):
    """Add later crops to track 1 of both cameras, with their passes, and return the events."""
    door, hall = create_tracklet(door_person, "door", 1, 0, 9), create_tracklet(hall_person, "hall", 1, 0, 9)
    return replay(matcher, door[6:], hall[6:])


def test_manual_merge_of_dissimilar_people_holds_through_passes_and_restart():
    _, matcher = link_tracklets(create_tracklet(1, "door", 1, 0), create_tracklet(2, "hall", 1, 0))
    (event,) = matcher.apply_command(Command("merge", "merge", 2, 1))
    assert (event.kind, event.identity, event.previous, event.by_hand) == ("merge", 1, 2, True)
    for one in (restart_matcher(matcher), matcher):
        assert continue_tracks(one, 1, 2) == []
        assert list(one.gallery.members) == [1]


def test_manual_split_of_similar_people_holds_through_passes_and_restart():
    _, matcher = link_tracklets(create_tracklet(1, "door", 1, 0), create_tracklet(1, "hall", 1, 0))
    assert len(matcher.gallery.members) == 1
    (event,) = matcher.apply_command(SPLIT_HALL_TRACK)
    for one in (restart_matcher(matcher), matcher):
        assert continue_tracks(one, 1, 1) == []
        assert [get_track_identity(one, camera, 1) for camera in ("door", "hall")] == [1, event.identity]


def test_manual_split_holds_against_geometry():
    _, matcher = link_tracklets(record_people(0, 15))
    assert get_track_identity(matcher, "door", 1) == get_track_identity(matcher, "hall", 1)
    matcher.apply_command(SPLIT_HALL_TRACK)
    replay(matcher, [message for message in record_people(0, 22) if message.time >= 15])
    assert get_track_identity(matcher, "door", 1) != get_track_identity(matcher, "hall", 1)


def test_pass_prepared_before_manual_merge_does_not_undo_it():
    matcher = create_matcher()
    for observation in create_tracklet(1, "door", 1, 0) + create_tracklet(2, "door", 1, 5):
        matcher.add_observation(observation)
    matcher.add_observation(create_tracklet(3, "hall", 1, 8)[0])
    result = run_pass(matcher.prepare_pass())
    assert len(result.clusters) == 3
    matcher.apply_command(Command("merge", "merge", 1, 2))
    assert matcher.apply_pass(result) == []
    assert list(matcher.gallery.members) == [1]


def test_command_follows_merge_of_its_identity():
    _, matcher = link_tracklets(
        create_tracklet(1, "door", 1, 0),
        corrupt_first_crop(create_tracklet(1, "hall", 1, 10)),
        create_tracklet(5, "door", 2, 20),
    )
    (event,) = matcher.apply_command(Command("merge", "merge", 3, 2))
    assert (event.identity, event.previous) == (1, 3)


def link_by_geometry(later_seconds):
    """Return a matcher in which only geometry links the tracks numbered 9, which end at 25 s."""
    door, hall = record_track(DOOR, 9, 9, 15, 25), record_track(HALL, 9, 59, 15, 25, path_seed=9)
    _, matcher = link_tracklets(record_people(0, 25 + later_seconds), door, hall)
    assert get_track_identity(matcher, "door", 9) == get_track_identity(matcher, "hall", 9)
    return matcher


def test_restart_keeps_old_link_that_geometry_made():
    restarted = restart_matcher(link_by_geometry(25))
    assert restarted.apply_pass(run_pass(restarted.prepare_pass(revisit_count=99))) == []


def test_restart_keeps_recent_link_that_geometry_made():
    restarted = restart_matcher(link_by_geometry(5))
    assert restarted.apply_pass(run_pass(restarted.prepare_pass(revisit_count=99))) == []


def test_link_that_geometry_made_outlasts_its_trajectories():
    matcher = link_by_geometry(0)
    replay(matcher, *(record_track(camera, 20, 20, 200, 203) for camera in (DOOR, HALL)))
    assert get_track_identity(matcher, "door", 9) == get_track_identity(matcher, "hall", 9)


def track_trajectories(matcher, identity):
    """Return weak references to the identity's trajectory arrays."""
    references = [weakref.ref(tracklet.points) for tracklet in matcher.gallery.members[identity]]
    assert all(len(reference()) for reference in references)
    return references


def test_erasure_releases_trajectories_and_ignores_later_points():
    _, matcher = link_tracklets(record_people(0, 4))
    references = track_trajectories(matcher, 1)
    matcher.apply_command(Command("forget", "forget", 1))
    matcher.add_trajectories(record_track(DOOR, 1, 1, 4, 5)[-1])
    matcher.gallery.take_changes()
    assert all(reference() is None for reference in references)
    assert {one.interval.track for one in matcher.gallery.iterate_recent_tracklets("door", 0)} == {2, 3, 4}
    assert run_deep_pass(matcher) == []


def test_erasure_leaves_no_points_in_ground_plane():
    _, matcher = link_tracklets(record_people(0, 20))
    (tracklet,) = (one for one in matcher.gallery.members[1] if one.interval.camera == "door")
    erased_positions = [position.tobytes() for position in tracklet.points[:, POSITION]]
    assert get_plane(matcher)
    matcher.apply_command(Command("forget", "forget", 1))
    serialised = pickle.dumps(get_plane(matcher))
    assert not any(position in serialised for position in erased_positions)


def test_pass_prepared_before_erasure_does_not_restore_identity():
    matcher = create_matcher()
    for observation in create_tracklet(1, "door", 1, 0) + corrupt_first_crop(create_tracklet(1, "hall", 1, 10)):
        matcher.add_observation(observation)
    result = run_pass(matcher.prepare_pass())
    matcher.apply_command(Command("forget", "forget", 1))
    assert matcher.apply_pass(result) == []
    assert list(matcher.gallery.members) == [2]


def test_expiry_releases_trajectories():
    _, matcher = link_tracklets(record_people(0, 4), gallery_seconds=30)
    references = track_trajectories(matcher, 1)
    matcher.advance_time(40)
    matcher.gallery.take_changes()
    assert all(reference() is None for reference in references)


def test_points_expire_before_their_tracklets():
    end = TRAJECTORY_SECONDS + 10
    _, matcher = link_tracklets(record_track(DOOR, 1, 1, 0, 3), record_track(DOOR, 2, 2, 0, end), pass_seconds=30)
    ended, continued = (matcher.gallery.get_latest_tracklet("door", track) for track in (1, 2))
    assert len(ended.points) == 0
    assert 9 < continued.points[0, TIME] < 11


def test_points_expire_in_idle_camera():
    _, matcher = link_tracklets(record_track(DOOR, 1, 1, 0, 3))
    replay(matcher, record_track(HALL, 1, 2, 3 * TRAJECTORY_SECONDS, 3 * TRAJECTORY_SECONDS + 3))
    assert len(matcher.gallery.get_latest_tracklet("door", 1).points) == 0
