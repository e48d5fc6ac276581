import numpy as np
import pytest

from crosscam.common.mot_rows import BOX, TIME
from crosscam.export.smoothing import smooth_tracks


def create_track_table(track, frames, x=100):
    return np.array([[frame, track, frame / 5, x + 4 * frame, 20, x + 4 * frame + 40, 120] for frame in frames], float)


def test_smoothing_reduces_jitter_without_changing_input():
    expected = create_track_table(1, range(100))
    noisy = expected.copy()
    noisy[:, BOX] += np.random.default_rng(0).normal(0, 3, (100, 4))
    smoothed = smooth_tracks(noisy)
    assert (smoothed - expected)[:, BOX].std() < 0.6 * (noisy - expected)[:, BOX].std()
    assert (smoothed[:, : BOX.start] == expected[:, : BOX.start]).all()


@pytest.mark.parametrize("start_time", [0, 1.8e9])
def test_constant_velocity_is_unchanged_for_interleaved_tracks_and_uneven_frames(start_time):
    table = np.vstack([create_track_table(1, [0, 1, 2, 5, 6, 9]), create_track_table(2, range(8, 20), x=500)])
    table = np.random.default_rng(0).permutation(table)
    table[:, TIME] += start_time
    assert np.allclose(smooth_tracks(table), table, rtol=0, atol=1e-3)


def test_boxes_across_long_gap_are_independent():
    table = np.vstack([create_track_table(1, range(5)), create_track_table(1, range(9, 14), x=600)])
    assert np.allclose(smooth_tracks(table), table, rtol=0, atol=1e-6)


@pytest.mark.parametrize("row_count", [0, 1, 2])
def test_short_table_is_unchanged(row_count):
    table = create_track_table(1, range(2))[:row_count]
    assert np.allclose(smooth_tracks(table), table)


def test_abruptly_shrinking_box_keeps_positive_size_and_coordinates():
    table = create_track_table(1, range(4))
    table[:, BOX] = [[300, 0, 900, 400], [300, 0, 900, 400], [0, 0, 2, 2], [0, 0, 2, 2]]
    boxes = smooth_tracks(table)[:, BOX]
    assert (boxes >= 0).all() and (boxes[:, 2:] > boxes[:, :2]).all()
