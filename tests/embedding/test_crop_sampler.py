import cv2
import numpy as np
import pytest

from crosscam.config.site import CropSettings
from crosscam.embedding.crop_sampler import CropSampler
from crosscam.tracking.tracker import TrackedBox
from crosscam.video.frame import Frame
from crosscam.video.image import FrameImage

SHARP_IMAGE = cv2.resize(np.random.default_rng(0).integers(0, 255, (50, 50, 3), np.uint8), (200, 200))


def sample_track(
    seconds,
    get_occlusion=lambda time: 0,
    is_crossing=lambda time: False,
    get_velocity=lambda time: 0,
    get_image=lambda time: SHARP_IMAGE,
    get_left=lambda time: 50,
):
    sampler, crops = CropSampler(CropSettings()), []
    for index in range(5 * seconds):
        time, box = index / 5, np.array([0.0, 20, 40, 120]) + np.array([1, 0, 1, 0]) * get_left(index / 5)
        tracked = TrackedBox(
            1, index, time, box, 0.9, get_occlusion(time), is_crossing(time), np.array([get_velocity(time), 0])
        )
        crops += sampler.sample_crops(Frame("door", index, time, FrameImage(get_image(time))), [tracked])
    return crops


def list_times(crops):
    return [crop.tracked.time for crop in crops]


def test_crop_interval_grows_with_crop_count():
    crops = sample_track(12, get_left=lambda time: 50 + time)
    assert np.diff(list_times(crops)) == pytest.approx([0.6, 0.6, 0.6, 1.2, 1.8, 2.4, 2.4])
    assert (crops[0].pixels == SHARP_IMAGE[20:120, 50:90]).all()
    assert [crop.context is not None for crop in crops] == [True] + [False] * 7


def test_stationary_track_gets_longest_interval():
    assert np.diff(list_times(sample_track(25)))[-3:] == pytest.approx([1.8, 9.6, 9.6])


def test_occluded_track_yields_one_low_quality_crop():
    (crop,) = sample_track(5, get_occlusion=lambda time: 0.6)
    assert crop.quality < 0.2


def test_velocity_change_shortens_interval():
    assert 8 in list_times(sample_track(10, get_velocity=lambda time: 0.5 if time < 8 else -0.5))
    assert 8 not in list_times(sample_track(10))


def test_blurred_crop_is_skipped():
    assert list_times(
        sample_track(1, get_image=lambda time: cv2.blur(SHARP_IMAGE, (9, 9)) if time == 0.6 else SHARP_IMAGE)
    ) == [0, 0.8]


def test_crossing_yields_no_crop_and_starts_new_tracklet():
    crops = sample_track(5, is_crossing=lambda time: 2 <= time <= 3)
    assert not [time for time in list_times(crops) if 2 <= time <= 3]
    assert {(crop.tracked.time > 3, crop.start_time) for crop in crops} == {(False, 0), (True, 3)}


def test_return_to_frame_border_starts_new_tracklet():
    crops = sample_track(6, get_left=lambda time: 0 if time < 1 or 3 <= time <= 4 else 50)
    assert {(crop.tracked.time > 3, crop.start_time) for crop in crops} == {(False, 0), (True, 4)}
    assert crops[0].quality < crops[-1].quality


def test_grey_crop_has_lower_quality():
    grey_image = SHARP_IMAGE[..., :1].repeat(3, 2)
    assert sample_track(1, get_image=lambda time: grey_image)[0].quality < 0.6 * sample_track(1)[0].quality
