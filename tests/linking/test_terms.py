"""Each term of the scorer alone, on snapshots in which every tracklet is one group."""

import dataclasses
from functools import partial

import numpy as np
import pytest

from crosscam.linking.ground_plane import GroundPlane
from crosscam.linking.groups import TrackletGroup
from crosscam.linking.scorer import IMPOSSIBLE, build_clusters, create_scorer, create_sum_scorer
from crosscam.linking.snapshot import build_snapshot
from crosscam.linking.terms.defaults import build_terms
from crosscam.linking.tracklet import Tracklet
from crosscam.linking.trajectories import FOOT_ERROR
from crosscam.reranking.dpml.model import SHIPPED_PATCH_MODEL, PatchModel
from linking.replays import create_matcher, link_tracklets
from linking.scene import DOOR, HALL, create_path, create_points, get_plane, record_people, set_plane
from people import create_embedding, create_observation, create_tracklet

PATCH_MODEL = PatchModel.load(SHIPPED_PATCH_MODEL)
TERMS = build_terms(create_matcher().appearance_model, PATCH_MODEL)


def create_snapshot(tracklets, others=(), points=(), matcher=None, has_pool=True):
    """`tracklets` and `others` are lists of observations. `others` are in the gallery, but are not scored."""
    matcher, added = matcher or create_matcher(), []
    for identity, observations in enumerate([*tracklets, *others], 1):
        added.append([matcher.gallery.add_crop(Tracklet.from_observation(one, identity)) for one in observations][-1])
    for tracklet, trajectory in zip(added, points, strict=False):
        matcher.gallery.add_points(tracklet, np.array(trajectory, float))
    groups = [TrackletGroup([tracklet], tracklet.identity) for tracklet in added[: len(tracklets)]]
    pool_rows = list(range(len(matcher.gallery.index))) if has_pool else []
    return build_snapshot(groups, matcher.gallery, matcher.graph, pool_rows=pool_rows)


def score_pairs(term_name, snapshot):
    """Return the symmetric N × N log-odds of the groups, or None if the term has no evidence."""
    if not (score := TERMS[term_name](snapshot)):
        return None
    singles = build_clusters(np.eye(len(snapshot.groups), dtype=bool))
    log_odds = score(singles, singles)
    assert log_odds == pytest.approx(log_odds.T, abs=1e-3)
    return log_odds


def score_pair(term_name, first, second, **options):
    return score_pairs(term_name, create_snapshot([first, second], **options))[0, 1]


def create_impostors(count, camera="door", first_person=100, **options):
    return [[create_observation(one, camera, one, 0, **options)] for one in range(first_person, first_person + count)]


def test_scorer_sums_terms_and_skips_those_without_evidence():
    terms = [lambda _: create_sum_scorer(np.full((3, 3), 2)), lambda _: None, lambda _: create_sum_scorer(np.eye(3))]
    clusters = build_clusters(np.array([[1, 1, 0], [0, 0, 1]]))
    assert create_scorer(None, terms)(clusters, clusters).tolist() == [[10, 4], [4, 3]]


def test_embedding_term_rises_with_similarity():
    door = create_tracklet(1, "door", 1, 0)
    same, noisy = (create_tracklet(1, "hall", 1, 9, camera_bias=noise * create_embedding(5)) for noise in (0, 1))
    scores = [score_pair("embedding", door, other) for other in (same, noisy, create_tracklet(2, "hall", 1, 9))]
    assert scores[0] > scores[1] > 0 > scores[2]


@pytest.mark.parametrize("options", [{"seconds": 0.5}, {"quality": 0.05}])
@pytest.mark.parametrize(("person", "sign"), [(1, 1), (2, -1)])
def test_embedding_term_is_weaker_for_few_or_poor_crops(options, person, sign):
    def score_tracklets(**options):
        tracklets = create_tracklet(1, "door", 1, 0, **options), create_tracklet(person, "hall", 1, 9, **options)
        embeddings = create_embedding(1), create_embedding(person)
        exact = (
            [dataclasses.replace(one, embedding=e) for one in side]
            for side, e in zip(tracklets, embeddings, strict=True)
        )
        return sign * score_pair("embedding", *exact)

    assert score_tracklets() > score_tracklets(**options) + 1


def test_impostor_term_is_lower_for_common_appearance():
    uniform = 1.2 * create_embedding(77)
    crowd = create_impostors(220) + create_impostors(30, first_person=400, camera_bias=uniform)
    common = [create_tracklet(1, camera, 1, 9, camera_bias=uniform) for camera in ("door", "hall")]
    distinctive = [create_tracklet(2, camera, 2, 9) for camera in ("door", "hall")]
    log_odds = score_pairs("impostors", create_snapshot(common + distinctive, crowd))
    assert log_odds[0, 1] < 0 < log_odds[2, 3]


@pytest.mark.parametrize("term_name", ["impostors", "ecn"])
def test_rank_terms_have_no_evidence_in_small_gallery(term_name):
    assert score_pairs(term_name, create_snapshot(create_impostors(2), create_impostors(20, "hall"))) is None


def score_ecn_of_pair(neighbour_people):
    """Score a moderately similar pair. Each of `neighbour_people` is seen by three more cameras."""
    pair = [
        [create_observation(1, camera, 1, 0, camera_bias=0.8 * create_embedding(person))]
        for camera, person in (("door", 11), ("hall", 12))
    ]
    neighbours = [
        [create_observation(person, camera, 10 * track + index, 0)]
        for track, person in enumerate(neighbour_people, 1)
        for index, camera in enumerate("abc")
    ]
    crowd = [
        one
        for index, camera in enumerate(("door", "hall", *"abc"))
        for one in create_impostors(50, camera, 100 * index + 100)
    ]
    return score_pair("ecn", *pair, others=neighbours + crowd)


def test_ecn_term_is_higher_for_shared_neighbours():
    assert score_ecn_of_pair([1]) > score_ecn_of_pair([11, 12]) + 1


def test_ecn_term_is_zero_where_nobody_has_close_neighbours():
    assert score_ecn_of_pair([]) == 0


def create_patch_pair(patch_noise, embedding_noise=1.0):
    patches, noise = np.random.default_rng(0).normal(size=(2, *PATCH_MODEL.patch_shape))
    door = create_tracklet(1, "door", 1, 0)
    hall = create_tracklet(1, "hall", 1, 9, camera_bias=embedding_noise * create_embedding(5))
    return [
        [dataclasses.replace(one, patches=values) for one in side]
        for side, values in ((door, patches), (hall, patches + patch_noise * noise))
    ]


def test_dpml_term_favours_equal_patches():
    assert score_pair("dpml", *create_patch_pair(0, 1.4)) > 0 > score_pair("dpml", *create_patch_pair(5, 1.4))


def test_dpml_term_has_no_evidence_for_certain_pair_missing_patches_or_first_decision():
    door, hall = create_patch_pair(0, 1.4)
    assert score_pairs("dpml", create_snapshot(create_patch_pair(0, embedding_noise=0))) is None
    assert (
        score_pairs("dpml", create_snapshot([door, [dataclasses.replace(one, patches=None) for one in hall]])) is None
    )
    assert score_pairs("dpml", create_snapshot([door, hall], has_pool=False)) is None
    assert "dpml" not in build_terms(create_matcher().appearance_model, None)


def test_continuity_term_favours_only_consecutive_tracklets_of_one_track():
    keys = [("door", 1, 0), ("door", 1, 10), ("door", 1, 5), ("door", 2, 15), ("hall", 2, 20)]
    snapshot = create_snapshot([create_tracklet(1, *key) for key in sorted(keys, key=lambda key: key[2])])
    assert np.argwhere(np.triu(score_pairs("continuity", snapshot)) > 0).tolist() == [[0, 1], [1, 2]]


def score_gap(gap_seconds, start_x, camera="door"):
    """Score a track that ends at x = 0.5, moving right at 0.2 frame heights per second, against a later one."""
    start = 3 + gap_seconds
    points = [(3, 0.5, 0.5, 0.2, 0.2, 0, 0.07)], [(start, start_x, 0.5, 0.2, 0.2, 0, 0.07)]
    return score_pair("motion", create_tracklet(1, "door", 1, 0), create_tracklet(2, camera, 2, start), points=points)


def test_motion_term_favours_extrapolated_position():
    assert score_gap(1, 0.7) > score_gap(1, 0.5) > score_gap(1, 0.1)
    assert score_gap(1, 0.7) > 0 > score_gap(1, 0.1)


def test_motion_term_decays_with_gap_and_ignores_other_cameras():
    assert score_gap(0.5, 0.6) > score_gap(1.5, 0.8) > 0
    assert score_gap(30, 0.7) == score_gap(1, 0.7, "hall") == 0


@pytest.fixture(scope="module")
def plane():
    return get_plane(link_tracklets(record_people(0, 15))[1])


def score_paths(plane, hall_seeds, seconds=4, foot_error=0.07):
    """Return the log-odds of path 1 in the door against each of the paths `hall_seeds` in the hall."""
    matcher, views = create_matcher(), [(DOOR, 1), *((HALL, seed) for seed in hall_seeds)]
    set_plane(matcher, plane)
    points = [create_points(camera, create_path(seed), 0, seconds) for camera, seed in views]
    points[0][:, FOOT_ERROR] = foot_error
    tracklets = [create_tracklet(track, camera.name, track, 0, seconds) for track, (camera, _) in enumerate(views)]
    log_odds = score_pairs("geometry", create_snapshot(tracklets, points=points, matcher=matcher))
    return None if log_odds is None else log_odds[0, 1:]


def test_geometry_term_has_sign_of_match_and_grows_with_duration(plane):
    short, long = (score_paths(plane, [1, 2], seconds) for seconds in (1, 4))
    assert long[0] > 2 * short[0] > 0 > 2 * short[1] > long[1]


def test_geometry_term_is_weaker_for_hidden_feet_or_competing_person(plane):
    (reference,) = score_paths(plane, [1])
    assert 0 < score_paths(plane, [1], foot_error=0.4)[0] < 0.9 * reference
    assert 0 < score_paths(plane, [1, 1])[0] < 0.7 * reference


def test_geometry_term_ignores_unknown_plane_and_points_before_camera_moved(plane):
    assert score_paths(GroundPlane(), [1]) is None
    assert not np.any(score_paths(dataclasses.replace(plane, valid_since=10), [1, 2]))


def score_transition(gap_seconds, link_gaps=(), others=(), **site_options):
    matcher = create_matcher(**site_options)
    for identity, link_gap in enumerate(link_gaps, 1000):
        matcher.graph.record_search(("door", "hall"), identity, link_gap)
    matcher.graph.update_probabilities()
    tracklets = create_tracklet(1, "door", 1, 0), create_tracklet(1, "hall", 1, 2.5 + gap_seconds)
    return score_pair("prior", *tracklets, others=others, matcher=matcher)


def test_prior_term_is_highest_at_learned_transition_time():
    learned = partial(score_transition, link_gaps=[28, 30, 35] * 4)
    assert learned(30) > max(learned(1), learned(900), score_transition(30)) + 1


def test_prior_term_falls_with_failed_searches_and_with_person_count():
    assert score_transition(30, [30] * 4 + [None] * 40) < score_transition(30, [30] * 4) - 1
    crowd = create_impostors(100) + create_impostors(100, "hall", 300)
    assert score_transition(30, others=crowd) < score_transition(30) - 1


def test_prior_term_is_higher_for_stated_overlap():
    assert score_transition(0, overlapping=[["door", "hall"]]) > score_transition(0) + 1


def list_forbidden_pairs(snapshot):
    log_odds = score_pairs("constraints", snapshot)
    assert set(log_odds.ravel()) <= {0, IMPOSSIBLE}
    return np.argwhere(np.triu(log_odds, 1)).tolist()


def test_constraint_term_forbids_simultaneous_tracks_of_one_camera():
    keys = [("door", 1, 0), ("door", 2, 2), ("door", 3, 4), ("hall", 4, 0)]
    assert list_forbidden_pairs(create_snapshot([create_tracklet(1, *key) for key in keys])) == [[0, 1], [1, 2]]


def test_constraint_term_forbids_transition_faster_than_walk_seconds():
    matcher = create_matcher(apart=[{"cameras": ["door", "hall"], "walk_seconds": 30}])
    keys = [("hall", 1, 20), ("door", 1, 0), ("door", 2, 40), ("door", 3, 60)]
    snapshot = create_snapshot([create_tracklet(1, *key) for key in keys], matcher=matcher)
    assert list_forbidden_pairs(snapshot) == [[0, 1], [0, 2]]


def test_constraint_term_forbids_two_pinned_groups():
    snapshot = create_snapshot([create_tracklet(1, "door", track, 10 * track) for track in range(3)])
    groups = [dataclasses.replace(group, is_pinned=index > 0) for index, group in enumerate(snapshot.groups)]
    assert list_forbidden_pairs(dataclasses.replace(snapshot, groups=groups)) == [[1, 2]]
