"""Geometry through the matcher, on a scene whose ground plane is known."""

import dataclasses
import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crosscam.linking.homography import Homography
from crosscam.linking.trajectories import FOOT_ERROR, HEIGHT, POSITION, TIME
from crosscam.messages.types import MAX_FRAME_HEIGHTS
from linking.replays import create_matcher, get_identity, get_track_identity, link_tracklets, replay
from linking.scene import (
    DOOR,
    HALL,
    create_messages,
    create_path,
    create_points,
    create_stationary_path,
    get_plane,
    measure_mapping_error,
    record_people,
    record_track,
    set_plane,
)

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def record_paths(paths, seconds, jitter=0.03):
    return [
        create_messages(camera.name, person, person, create_points(camera, path, 0, seconds, jitter))
        for camera in (DOOR, HALL)
        for person, path in enumerate(paths, 1)
    ]


def is_linked(matcher, door_track, hall_track):
    return get_track_identity(matcher, "door", door_track) == get_track_identity(matcher, "hall", hall_track)


def test_homography_is_learned_without_labels():
    _, matcher = link_tracklets(record_people(0, 20))
    assert measure_mapping_error(get_plane(matcher).homography.matrix) < 0.05
    assert abs(get_plane(matcher).clock_offset) < 0.15
    assert len(matcher.gallery.members) == 4


def test_geometry_pairs_people_with_equal_embeddings_by_position():
    door = [record_track(DOOR, track, 9, 15, 25, path_seed=track) for track in (11, 12, 13)]
    hall = [record_track(HALL, 10 + track, 9, 15, 25, path_seed=track) for track in (13, 11, 12)]
    messages = record_people(0, 25), *door, *hall
    with_geometry, without_geometry = (link_tracklets(*messages, omitted_term=term)[1] for term in (None, "geometry"))
    assert all(is_linked(with_geometry, track, 10 + track) for track in (11, 12, 13))
    assert not all(is_linked(without_geometry, track, 10 + track) for track in (11, 12, 13))


@pytest.mark.parametrize(("omitted_term", "expected"), [(None, False), ("geometry", True)])
def test_geometry_separates_equal_embeddings_at_different_positions(omitted_term, expected):
    door, hall = record_track(DOOR, 9, 9, 15, 25, path_seed=11), record_track(HALL, 9, 9, 15, 25, path_seed=12)
    _, matcher = link_tracklets(record_people(0, 25), door, hall, omitted_term=omitted_term)
    assert is_linked(matcher, 9, 9) == expected


@pytest.mark.parametrize(("omitted_term", "expected"), [(None, True), ("geometry", False)])
def test_other_camera_carries_identity_through_occlusion(omitted_term, expected):
    before, after = record_track(DOOR, 8, 9, 0, 12), record_track(DOOR, 9, 59, 20, 30, path_seed=9)
    hall = record_track(HALL, 9, 9, 0, 30)
    events, _ = link_tracklets(record_people(0, 30), before, after, hall, omitted_term=omitted_term)
    assert (get_identity(events, "door", 8, 5) == get_identity(events, "door", 9, 25)) == expected


def record_cut_off_track(person, start, end, foot_error):
    """Return a track of the hall whose foot points are half of the person's height too high."""
    points = create_points(HALL, create_path(person), start, end)
    points[:, POSITION] -= np.outer(points[:, HEIGHT], [0, 0.5])
    points[:, FOOT_ERROR] = foot_error
    return create_messages("hall", person, person, points)


@pytest.mark.parametrize(("foot_error", "expected"), [(0.4, True), (0.07, False)])
def test_foot_error_keeps_link_of_cut_off_person(foot_error, expected):
    door, hall = record_track(DOOR, 9, 9, 15, 25), record_cut_off_track(9, 15, 25, foot_error)
    assert is_linked(link_tracklets(record_people(0, 25), door, hall)[1], 9, 9) == expected


def test_cut_off_majority_does_not_bias_homography():
    people = range(5, 11)
    hall = [record_cut_off_track(person, 0, 20, 0.4) for person in people]
    _, matcher = link_tracklets(record_people(0, 20), record_people(0, 20, [DOOR], people), *hall)
    assert measure_mapping_error(get_plane(matcher).homography.matrix) < 0.05
    assert all(is_linked(matcher, person, person) for person in people)


@pytest.mark.parametrize("clock_offset", [1.0, -1.0, 0.3])
def test_clock_offset_is_estimated(clock_offset):
    cameras = DOOR, dataclasses.replace(HALL, clock_offset=clock_offset)
    _, matcher = link_tracklets(record_people(2, 42, cameras))
    assert get_plane(matcher).clock_offset == pytest.approx(clock_offset, abs=0.15)
    assert measure_mapping_error(get_plane(matcher).homography.matrix) < 0.05
    assert all(is_linked(matcher, person, person) for person in (1, 2, 3, 4))


def test_homography_is_dropped_and_relearned_after_camera_moves(caplog):
    moved = dataclasses.replace(HALL, azimuth=2.6)
    _, matcher = link_tracklets(record_people(0, 20))
    assert get_plane(matcher) and "has moved" not in caplog.text
    replay(matcher, record_people(20, 60, (DOOR, moved), (5, 6, 7, 8)))
    assert caplog.text.count("has moved") == 1
    assert measure_mapping_error(get_plane(matcher).homography.matrix, second=moved) < 0.05
    assert all(is_linked(matcher, person, person) for person in range(1, 9))


def test_people_in_view_keep_their_identities_after_camera_moves():
    moved, hall = dataclasses.replace(HALL, azimuth=2.6), []
    for person in (1, 2, 3, 4):
        parts = create_points(HALL, create_path(person), 0, 20), create_points(moved, create_path(person), 20, 60)
        hall.append(create_messages("hall", person, person, np.vstack(parts)))
    _, matcher = link_tracklets(record_people(0, 60, [DOOR]), *hall)
    assert measure_mapping_error(get_plane(matcher).homography.matrix, second=moved) < 0.05
    assert sorted(matcher.gallery.members) == [1, 2, 3, 4]


def has_ever_found_homography(caplog, *message_lists, **options):
    with caplog.at_level("INFO", "crosscam.linking"):
        _, matcher = link_tracklets(*message_lists, **options)
    return bool(get_plane(matcher)) or "Estimated the ground-plane homography" in caplog.text


@pytest.mark.parametrize(("person_offset", "path_offset", "expected"), [(0, 0, True), (50, 0, False), (0, 50, False)])
def test_homography_needs_matching_embeddings_and_paths(caplog, person_offset, path_offset, expected):
    hall = [record_track(HALL, one, one + person_offset, 0, 40, path_seed=one + path_offset) for one in (1, 2, 3, 4)]
    assert has_ever_found_homography(caplog, record_people(0, 40, [DOOR]), *hall) == expected


def test_no_homography_is_found_from_cut_off_feet(caplog):
    hall = [record_cut_off_track(person, 0, 20, 0.4) for person in (1, 2, 3, 4)]
    assert not has_ever_found_homography(caplog, record_people(0, 20, [DOOR]), *hall)


def test_no_homography_is_found_for_stationary_people(caplog):
    positions = np.random.default_rng(0).uniform(-4, 4, (6, 2))
    assert not has_ever_found_homography(caplog, *record_paths([create_stationary_path(*one) for one in positions], 30))


def test_no_homography_is_found_for_cameras_stated_to_be_disjoint(caplog):
    apart = [{"cameras": ["door", "hall"], "walk_seconds": 5}]
    assert not has_ever_found_homography(caplog, record_people(0, 20), apart=apart)


def create_collinear_path(seed):
    return lambda times: create_path(seed)(times)[:, :1] * [1, 0.5]


@pytest.mark.parametrize("jitter", [0, 0.03])
@pytest.mark.parametrize(
    ("paths", "seconds"),
    [
        pytest.param([create_stationary_path(1, 1)] * 4, 10, id="identical points"),
        pytest.param([create_path(1)] * 4, 20, id="identical paths"),
        pytest.param([create_collinear_path(seed) for seed in range(4)], 30, id="collinear paths"),
        pytest.param([create_path(seed) for seed in range(4)], 0.2, id="one point"),
    ],
)
def test_degenerate_trajectories_keep_links_by_appearance(paths, seconds, jitter):
    _, matcher = link_tracklets(*record_paths(paths, seconds, jitter))
    assert all(is_linked(matcher, person, person) for person in (1, 2, 3, 4))


def test_homography_from_collinear_paths_does_not_split_person_elsewhere():
    collinear = record_paths([create_collinear_path(seed) for seed in range(4)], 35)
    path = create_stationary_path(-3, 3)
    elsewhere = [create_messages(camera.name, 9, 9, create_points(camera, path, 25, 35)) for camera in (DOOR, HALL)]
    assert is_linked(link_tracklets(*collinear, *elsewhere)[1], 9, 9)


@pytest.fixture(scope="module")
def learned_plane():
    return get_plane(link_tracklets(record_people(0, 15))[1])


LENGTHS = st.sampled_from([-MAX_FRAME_HEIGHTS, 0, 1e-300, 0.5, MAX_FRAME_HEIGHTS])
HEIGHTS = st.sampled_from([1e-4, 0.2, MAX_FRAME_HEIGHTS])
POINTS = st.tuples(LENGTHS, LENGTHS, HEIGHTS, LENGTHS, LENGTHS, st.sampled_from([0.01, 0.07, 1]))


@given(st.lists(st.lists(POINTS, min_size=1, max_size=12), min_size=2, max_size=6), st.booleans())
def test_extreme_valid_points_give_valid_events(learned_plane, tracks, has_plane):
    matcher, messages = create_matcher(), []
    if has_plane:
        set_plane(matcher, learned_plane)
    for index, (camera, rows) in enumerate(zip(itertools.cycle(["door", "hall"]), tracks)):
        times = 20 + index // 2 + np.arange(len(rows)) / 5
        messages.append(create_messages(camera, index, index // 2, np.column_stack([times, rows])))
    events = replay(matcher, *messages)
    assert all(0 <= event.confidence <= 1 for event in events if event.confidence is not None)


@pytest.mark.parametrize("scale", [1e-3, 50])
@pytest.mark.parametrize("height", [1e-4, MAX_FRAME_HEIGHTS])
def test_fit_accepts_extreme_scales(scale, height):
    messages = []
    for camera, person in itertools.product((DOOR, HALL), (1, 2, 3, 4)):
        points = create_points(camera, create_path(person), 0, 12, jitter=0)
        points[:, TIME] += 1.8e9
        points[:, POSITION] *= scale
        points[:, HEIGHT] = height
        messages.append(create_messages(camera.name, person, person, points))
    assert all(event.confidence is None or 0 <= event.confidence <= 1 for event in link_tracklets(*messages)[0])


def test_homography_is_less_certain_far_from_fitted_points(learned_plane):
    def create_pair(path):
        return [create_points(camera, path, 0, 6, jitter=0) for camera in (DOOR, HALL)]

    corner = create_pair(lambda times: 3 + 0.5 * np.column_stack([np.sin(3 * times), np.cos(2 * times)]))
    homography = Homography.from_matrix(learned_plane.homography.matrix, *corner)
    pairs = (create_pair(create_stationary_path(x, x)) for x in (3, -4))
    near, far = (homography.compute_likelihood_ratios(door, np.arange(len(door)), hall)[0] for door, hall in pairs)
    assert near > 3 * far
