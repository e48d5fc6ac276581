import numpy as np
import pytest

from crosscam.detection.detections import Detections
from crosscam.detection.roi_planner import ActiveTracks, RoiPlanner
from crosscam.video.image import FrameImage

FRAME_SIZE = 360, 640
BACKGROUND = np.random.default_rng(0).integers(80, 160, (45, 80, 1)).repeat(8, 0).repeat(8, 1).repeat(3, 2)


def create_tracks(*boxes, is_stable=True):
    boxes = np.array(boxes, float).reshape(-1, 4)
    return ActiveTracks(Detections(boxes, np.full(len(boxes), 0.9)), boxes, np.full(len(boxes), is_stable))


def draw_boxes(*boxes, luma=20):
    image = BACKGROUND.copy()
    for left, top, right, bottom in boxes:
        image[top:bottom, left:right] = luma
    return image


def plan_images(images, tracks=None):
    """Return the plans for all but the first of `images`, which are 0.2 s apart."""
    planner, tracks = RoiPlanner(640), tracks or create_tracks()
    frame_images = (FrameImage(image.clip(0, 255).astype(np.uint8)) for image in images)
    first_plan, *later_plans = (
        planner.plan_detection(image, index / 5, tracks) for index, image in enumerate(frame_images)
    )
    assert first_plan.regions is None
    return later_plans


def is_box_covered(plan, box):
    return any((region[:2] <= box[:2]).all() and (region[2:] >= box[2:]).all() for region in plan.regions.boxes)


def test_noise_and_flicker_are_not_motion():
    noise = np.random.default_rng(1)
    images = [BACKGROUND * gain + noise.normal(0, 5, (*FRAME_SIZE, 1)) for gain in (1, 1.1, 0.9, 1.15, 1)]
    assert not any(plan.needs_inference for plan in plan_images(images))


def test_small_new_blob_gets_upscaled_region_immediately():
    (plan,) = plan_images([draw_boxes(), draw_boxes((300, 100, 308, 124))])
    assert is_box_covered(plan, (300, 100, 308, 124))
    assert plan.regions.scales.tolist() == [1.4]


def test_gradual_change_accumulates_to_motion():
    images = [np.full_like(BACKGROUND, 100) for _ in range(10)]
    for index, image in enumerate(images):
        image[100:200, 300:340] += 2 * index
    assert any(plan.needs_inference for plan in plan_images(images))


def test_camera_shake_selects_full_frame():
    (plan,) = plan_images([draw_boxes(), np.roll(draw_boxes(), 3, 1)])
    assert is_box_covered(plan, (0, 0, 640, 360))


def test_static_scene_gets_periodic_full_frame_plan():
    (index,) = [index for index, plan in enumerate(plan_images([BACKGROUND] * 70), 1) if plan.regions is None]
    assert 8 <= index / 5 <= 12


def test_stationary_track_skips_inference_unless_unstable():
    person = 100, 100, 140, 200
    (stable_plan,), (unstable_plan,) = (
        plan_images([draw_boxes(person)] * 2, create_tracks(person, is_stable=stability)) for stability in (True, False)
    )
    assert not stable_plan.needs_inference
    assert stable_plan.stationary.boxes.tolist() == [list(person)]
    assert is_box_covered(unstable_plan, person)
    assert not len(unstable_plan.stationary.boxes)


def test_region_expands_to_contain_intersected_stationary_track():
    near, far = (100, 100, 140, 200), (500, 100, 540, 200)
    (plan,) = plan_images(
        [draw_boxes(near, far), draw_boxes(near, far, (146, 180, 170, 260))], create_tracks(near, far)
    )
    assert is_box_covered(plan, near)
    assert plan.stationary.boxes.tolist() == [list(far)]


@pytest.mark.parametrize(("height", "min_scale"), [(30, 1), (100, 0.7), (300, 0.5)])
def test_tall_track_is_downscaled_except_once_per_second(height, min_scale):
    person = 100, 20, 140, 20 + height
    results = plan_images(
        [draw_boxes(person, luma=20 + 200 * (index % 2)) for index in range(6)], create_tracks(person)
    )
    assert [plan.regions.scales.item() for plan in results] == pytest.approx([min_scale] * 4 + [1])


def test_short_low_score_track_is_upscaled():
    person = np.array([[100.0, 100, 116, 140]])
    for score, expected_scale in ((0.3, 1.4), (0.8, 1)):
        tracks = ActiveTracks(Detections(person, np.array([score])), person, np.ones(1, bool))
        (plan,) = plan_images([draw_boxes(), draw_boxes((100, 100, 116, 140))], tracks)
        assert plan.regions.scales.tolist() == [expected_scale]
