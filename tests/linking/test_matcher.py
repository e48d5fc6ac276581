import dataclasses
import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logit

from crosscam.linking.matcher import Matcher, MatcherModels
from crosscam.linking.reclustering import run_pass
from crosscam.linking.scheduler import ReclusteringScheduler
from crosscam.linking.scorer import IMPOSSIBLE, create_sum_scorer
from linking.replays import (
    corrupt_first_crop,
    create_matcher,
    create_site,
    get_identity,
    get_track_identity,
    link_tracklets,
    list_tracklets,
    replay,
    run_deep_pass,
)
from linking.scene import DOOR, HALL, record_track
from people import create_embedding, create_observation, create_tracklet


def test_known_person_is_linked_on_first_crop():
    tracklets = create_tracklet(1, "door", 1, 0), create_tracklet(2, "hall", 1, 1), create_tracklet(1, "hall", 2, 10)
    assert [(event.kind, event.identity, event.time) for event in replay(Matcher(create_site()), *tracklets)] == [
        ("appearance", 1, 0), ("appearance", 2, 1), ("appearance", 1, 10), ("link", 1, 10),
    ]  # fmt: skip


def test_simultaneous_tracks_of_one_camera_get_different_identities():
    events, _ = link_tracklets(
        create_tracklet(1, "door", 1, 0, beside=[2]), create_tracklet(1, "door", 2, 0, beside=[1])
    )
    assert [(event.kind, event.identity) for event in events] == [("appearance", 1), ("appearance", 2)]


def test_simultaneous_tracks_of_two_cameras_can_share_identity():
    events, _ = link_tracklets(create_tracklet(1, "door", 1, 0), create_tracklet(1, "hall", 1, 0))
    assert get_identity(events, "door", 1, 1) == get_identity(events, "hall", 1, 1) == 1


def test_merge_after_bad_first_crop_keeps_older_identity():
    events, _ = link_tracklets(create_tracklet(1, "door", 1, 0), corrupt_first_crop(create_tracklet(1, "hall", 1, 10)))
    assert [(event.kind, event.identity, event.previous) for event in events[1:]] == [
        ("appearance", 2, None),
        ("merge", 1, 2),
    ]
    assert events[-1].confidence > 0.7


def test_identity_switch_at_crossing_splits_both_tracks():
    before = create_tracklet(1, "door", 1, 0, 4, beside=[2]), create_tracklet(2, "door", 2, 0, 4, beside=[1])
    after = create_tracklet(2, "door", 1, 5, beside=[2]), create_tracklet(1, "door", 2, 5, beside=[1])
    events, _ = link_tracklets(*before, *after)
    assert [get_identity(events, "door", track, time) for time in (4.9, 5) for track in (1, 2)] == [1, 2, 2, 1]
    assert [event.kind for event in events].count("split") == 2


def test_returning_person_keeps_one_identity():
    events, _ = link_tracklets(*(create_tracklet(1, "door", track, 10 * track) for track in range(1, 50)))
    assert {event.identity for event in events} == {1}


def test_camera_bias_neither_merges_people_nor_prevents_links():
    bias, people = 1.6 * create_embedding(77), set(range(1, 7))
    door = [create_tracklet(one, "door", one, 0, beside=people - {one}) for one in people]
    hall = [create_tracklet(one, "hall", one, 5, beside=people - {one}, camera_bias=bias) for one in people]
    events, _ = link_tracklets(*door, *hall, create_tracklet(50, "hall", 7, 20, camera_bias=bias))
    assert [get_identity(events, "hall", track, 21) for track in range(1, 7)] == [1, 2, 3, 4, 5, 6]
    assert get_identity(events, "hall", 7, 21) > 6


def test_identity_expires_after_gallery_seconds():
    tracklets = create_tracklet(1, "door", 1, 0), create_tracklet(1, "door", 2, 100)
    events, matcher = link_tracklets(*tracklets, gallery_seconds=60)
    assert [event.identity for event in events] == [1, 2]
    assert list(matcher.gallery.members) == [2]


def test_gallery_size_evicts_oldest_tracklets():
    tracklets = (create_tracklet(person, "door", person, 5 * person) for person in range(1, 40))
    _, matcher = link_tracklets(*tracklets, gallery_size=20)
    assert sorted(matcher.gallery.members) == list(range(20, 40))
    assert matcher.gallery.evicted_count == 19


def test_stale_pass_does_not_leave_simultaneous_tracks_in_one_identity():
    matcher = create_matcher()
    for observation in create_tracklet(1, "door", 1, 0) + corrupt_first_crop(create_tracklet(1, "hall", 1, 0)):
        matcher.add_observation(observation)
    result = run_pass(matcher.prepare_pass())
    matcher.add_observation(create_observation(1, "hall", 1, 4, since=0))
    matcher.add_observation(create_observation(1, "hall", 2, 4, beside=[1]))
    assert [get_track_identity(matcher, "hall", track) for track in (1, 2)] == [2, 1]
    assert [event.kind for event in matcher.apply_pass(result)] == ["merge", "split"]
    assert get_track_identity(matcher, "hall", 1) != get_track_identity(matcher, "hall", 2)


def test_live_pass_takes_newest_tracklets_and_backlog_passes_take_the_rest():
    matcher, people = create_matcher(), range(1, 151)
    for person in people:
        later = corrupt_first_crop(create_tracklet(person, "hall", person, 5 * person), 1000 + person)
        for observation in create_tracklet(person, "door", person, 5 * person - 3) + later:
            matcher.add_observation(observation)

    def is_linked(track):
        return get_track_identity(matcher, "door", track) == get_track_identity(matcher, "hall", track)

    with ThreadPoolExecutor(1) as executor:
        scheduler = ReclusteringScheduler(matcher, executor, replay=False)
        scheduler.advance_time(760)
        scheduler.wait_for_pass()
        assert is_linked(150) and not is_linked(75)
        for _ in range(20):
            scheduler.start_backlog_pass()
            scheduler.wait_for_pass()
    assert all(map(is_linked, people)) and not matcher.has_pending_tracklets


def test_evicted_tracklets_are_not_pending():
    matcher = create_matcher(gallery_size=5)
    for person in range(1, 20):
        matcher.add_observation(create_observation(person, "door", person, person))
    assert len(matcher.gallery.pending_tracklets) == 5


def test_person_is_linked_in_gallery_too_large_for_exact_search():
    matcher, people = create_matcher(), range(1, 2201)
    for person in people:
        matcher.add_observation(create_observation(person, "door", person, person))
    queries = (create_observation(person, "hall", person, 2200 + person / 2) for person in people[::100])
    assert [matcher.add_observation(query)[0].identity for query in queries] == list(people[::100])


TRACKS = st.tuples(
    st.sampled_from([DOOR, HALL]), st.integers(0, 12), st.lists(st.integers(1, 3), min_size=1, max_size=3)
)


@given(st.lists(TRACKS, min_size=1, max_size=10), st.booleans())
def test_events_are_deterministic_and_reproduce_gallery_without_conflicts(tracks, is_disjoint):
    tracklets = [
        record_track(camera, track, person, start + 2 * index, start + 2 * index + 2)
        for track, (camera, start, people) in enumerate(tracks, 1)
        for index, person in enumerate(people)
    ]
    apart = [{"cameras": ["door", "hall"], "walk_seconds": 2}] * is_disjoint
    events, matcher = link_tracklets(*tracklets, apart=apart)
    assert events == link_tracklets(*tracklets, apart=apart)[0]
    assert len({event.id for event in events}) == len(events)
    assert all(0 <= event.confidence <= 1 for event in events if event.confidence is not None)
    assert all(get_identity(events, *one.key) == one.identity for one in list_tracklets(matcher))
    for members in matcher.gallery.members.values():
        for first, second in itertools.combinations((member.interval for member in members), 2):
            if first.camera == second.camera:
                assert first.track == second.track or first.compute_gap(second) > 0
            elif is_disjoint:
                assert first.compute_gap(second) > 2


@pytest.mark.parametrize(("start", "identity_count"), [(1, 2), (20, 2), (40, 1)])
def test_disjoint_cameras_link_only_after_walk_seconds(start, identity_count):
    apart = [{"cameras": ["door", "hall"], "walk_seconds": 30}]
    _, matcher = link_tracklets(create_tracklet(1, "door", 1, 0), create_tracklet(1, "hall", 1, start), apart=apart)
    assert len(matcher.gallery.members) == identity_count


def count_linked_noise_levels(history, gap_seconds=0, **options):
    """Count how many of 12 people are linked after `history`. Each one's tracklets are less similar than the last's."""
    calibration, linked_count = link_tracklets(*history, **options)[1].calibration, 0
    for person, noise in enumerate(np.linspace(0.6, 1.9, 12), 500):
        later = create_tracklet(person, "hall", 1, gap_seconds, camera_bias=noise * create_embedding([person, 7]))
        _, matcher = link_tracklets(create_tracklet(person, "door", 1, 0), later, calibration=calibration, **options)
        linked_count += len(matcher.gallery.members) == 1
    return linked_count


def create_transitions(gap_seconds=0, hall_offset=0):
    """Return eight people in each camera. With a `hall_offset`, the cameras share nobody."""
    door = [create_tracklet(one, "door", one, 10 * one) for one in range(1, 9)]
    return door + [create_tracklet(one + hall_offset, "hall", one, 10 * one + gap_seconds) for one in range(1, 9)]


def test_learned_or_stated_overlap_links_less_similar_tracklets():
    unrelated = create_transitions(hall_offset=20)
    baseline = count_linked_noise_levels(unrelated)
    assert count_linked_noise_levels(create_transitions()) > baseline > 0
    assert count_linked_noise_levels(unrelated, overlapping=[["door", "hall"]]) > baseline


def test_learned_transition_time_links_less_similar_tracklets_at_that_time():
    history = create_transitions(gap_seconds=35)
    assert count_linked_noise_levels(history, 35) > count_linked_noise_levels(history, 900)


def test_higher_link_probability_links_fewer_tracklets():
    assert count_linked_noise_levels([], link_probability=0.99) < count_linked_noise_levels([], link_probability=0.3)


def test_confidence_rises_with_similarity():
    high, low = (
        link_tracklets(
            create_tracklet(1, "door", 1, 0), create_tracklet(1, "hall", 1, 9, camera_bias=noise * create_embedding(5))
        )[0][-1].confidence
        for noise in (0, 0.9)
    )
    assert 0.5 < low < high <= 1


def test_first_crop_is_not_linked_to_either_of_two_equally_similar_people():
    similar_tracklets = create_tracklet(1, "door", 1, 0, beside=[2]), create_tracklet(1, "door", 2, 0, beside=[1])
    for count, expected_kinds in ((1, ["appearance", "link"]), (2, ["appearance"])):
        _, matcher = link_tracklets(*similar_tracklets[:count])
        events = matcher.add_observation(create_observation(1, "hall", 1, 9))
        assert [event.kind for event in events] == expected_kinds


@pytest.mark.parametrize(("log_odds", "second_person", "identities"), [(100, 2, {1}), (IMPOSSIBLE, 1, {1, 2})])
def test_custom_term_decides_first_link_and_passes(log_odds, second_person, identities):
    def score_constant(snapshot):
        return create_sum_scorer(np.full((len(snapshot.groups),) * 2, log_odds))

    tracklets = create_tracklet(1, "door", 1, 0), create_tracklet(second_person, "hall", 1, 9)
    events, matcher = link_tracklets(*tracklets, added_terms=[score_constant])
    assert {event.identity for event in events} == set(matcher.gallery.members) == identities
    assert {event.kind for event in events} <= {"appearance", "link"}


def test_is_duplicate_accepts_only_later_crops():
    observations = create_tracklet(1, "door", 1, 0)
    _, matcher = link_tracklets(observations)
    assert all(map(matcher.is_duplicate, observations))
    assert not matcher.is_duplicate(dataclasses.replace(observations[-1], time=4))


def test_existing_link_survives_score_that_would_not_create_it():
    site, margin = create_site(), -0.2

    def score_constant(snapshot):
        log_odds = logit(site.matcher.link_probability) + margin
        return create_sum_scorer(np.full((len(snapshot.groups),) * 2, log_odds))

    matcher = Matcher(site, MatcherModels(create_matcher().appearance_model, [score_constant]))
    replay(matcher, create_tracklet(1, "door", 1, 0), create_tracklet(1, "hall", 1, 0))
    for margin, expected_kinds in ((-0.2, []), (0.2, ["merge"]), (-0.2, []), (-2, ["split"])):
        assert [event.kind for event in run_deep_pass(matcher)] == expected_kinds, margin
