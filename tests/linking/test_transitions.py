import numpy as np
import pytest
from scipy.special import logit

from crosscam.linking.camera_calibration import CameraCalibration
from crosscam.linking.transitions import CROSS_CAMERA_PRIOR, estimate_transitions, find_gap_bins
from linking.replays import create_matcher, link_tracklets
from linking.scene import create_messages
from people import create_embedding, create_tracklet


def get_probabilities(matcher):
    return matcher.graph.get_transition_probabilities(["door", "hall"], 2)[0, 1]


def link_transitions(gap_seconds, hall_offset=0):
    door = [create_tracklet(one, "door", one, 10 * one) for one in range(1, 9)]
    hall = [create_tracklet(one + hall_offset, "hall", one, 10 * one + gap_seconds) for one in range(1, 9)]
    return link_tracklets(*door, *hall)[1]


def test_estimate_without_searches_equals_prior():
    assert estimate_transitions([], CROSS_CAMERA_PRIOR) == pytest.approx(CROSS_CAMERA_PRIOR.probability)


@pytest.mark.parametrize("gap_seconds", [0, 30, 500, 1e9])
def test_estimate_peaks_at_observed_gap_and_sums_to_found_fraction(gap_seconds):
    probabilities = estimate_transitions([gap_seconds] * 50 + [None] * 150, CROSS_CAMERA_PRIOR)
    assert probabilities.argmax() == find_gap_bins(gap_seconds)
    assert probabilities.sum() == pytest.approx(0.25, abs=0.02)


@pytest.mark.parametrize("gap_seconds", [0, 35])
def test_matcher_learns_transition_time_without_labels(gap_seconds):
    probabilities = get_probabilities(link_transitions(gap_seconds))
    assert probabilities.argmax() == find_gap_bins(gap_seconds)
    assert probabilities.max() > 0.2


def test_matcher_learns_no_transition_between_cameras_that_share_nobody():
    assert get_probabilities(link_transitions(0, hall_offset=20)).max() <= CROSS_CAMERA_PRIOR.probability


@pytest.mark.parametrize(("embedder", "cameras"), [("test", {"door", "hall"}), ("other", set())])
def test_saved_calibration_restores_transitions_for_any_embedder(tmp_path, embedder, cameras):
    matcher = link_transitions(35)
    matcher.calibration.save(tmp_path, "test")
    calibration = CameraCalibration.load(tmp_path, embedder)
    assert np.allclose(get_probabilities(create_matcher(calibration=calibration)), get_probabilities(matcher))
    assert set(calibration.camera_sums) == cameras


def record_visit(camera, track, person, start, x, camera_bias=0):
    """Return three seconds of a person who stands at `x`, in frame heights."""
    points = np.array([(start + step / 5, x, 0.7, 0.2, 0, 0, 0.07) for step in range(15)])
    return create_messages(camera, track, person, points, camera_bias=camera_bias)


def test_link_is_more_probable_on_learned_route_between_zones():
    """People who leave the door on the left enter the hall on the left, and likewise on the right."""
    left, right = 0.2, 1.7
    history = [
        record_visit(camera, person, person, 10 * person + delay, (left, right)[person % 2])
        for person in range(1, 21)
        for camera, delay in (("door", 0), ("hall", 12))
    ]

    def compute_probability(entry_x):
        door, hall = (
            record_visit("door", 50, 50, 250, left),
            record_visit("hall", 50, 50, 262, entry_x, 1.5 * create_embedding(7)),
        )
        _, matcher = link_tracklets(*history, door)
        matcher.add_observation(hall[0])
        earlier, later = (matcher.gallery.get_latest_tracklet(camera, 50) for camera in ("door", "hall"))
        return matcher.compute_link_probability(later, [earlier])

    assert logit(compute_probability(left)) > logit(compute_probability(right)) + 1
