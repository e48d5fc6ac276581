from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import av
import numpy as np
import pytest

from crosscam.common.timing import Stopwatch
from crosscam.config.site import DetectorSettings, TrackerSettings
from crosscam.detection.detections import Detections, compute_iou_matrix
from crosscam.detection.detector import Detector
from crosscam.detection.models import load_detector
from crosscam.detection.mosaic import Regions
from crosscam.detection.roi_planner import DetectionPlan
from crosscam.inference.device import choose_device
from crosscam.inference.resize import fit_image
from crosscam.tracking.camera_tracker import CameraTracker, track_frames
from crosscam.video.frame import Frame
from crosscam.video.image import FrameImage


@pytest.fixture(scope="module")
def detector(detector_settings):
    return load_detector(DetectorSettings(**detector_settings), choose_device("cpu"))


@pytest.fixture(scope="module")
def images(scene_videos):
    """Ten images at five frames per second."""
    with av.open(str(scene_videos[0])) as video:
        return [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)][30:60:3]


def create_frames(images, camera="door", ignored_zones=()):
    return [Frame(camera, index + 1, index / 5, FrameImage(image), ignored_zones) for index, image in enumerate(images)]


def track_batches(detector, *batches):
    trackers, stopwatch = defaultdict(lambda: CameraTracker(DetectorSettings(), TrackerSettings())), Stopwatch()
    with ThreadPoolExecutor(2) as pool:
        boxes = [
            frame_boxes for batch in batches for frame_boxes in track_frames(batch, trackers, detector, pool, stopwatch)
        ]
    return boxes, stopwatch.get_totals()["detect"][1]


def test_stationary_people_stay_tracked_without_inference(detector, images):
    boxes, inference_count = track_batches(detector, create_frames(images[:6] + images[5:6] * 120))
    assert all([box.track for box in frame_boxes] == [1, 2] for frame_boxes in boxes[5:])
    assert inference_count <= 10


def test_region_boxes_match_full_frame_boxes(detector, images):
    (full_frame,) = detector.detect_images(images[7:8])
    tracked = np.array([box.box for box in track_batches(detector, create_frames(images[:8]))[0][-1]])
    expected = full_frame.boxes[full_frame.scores > 0.4]
    assert len(tracked) == len(expected) == 2
    assert compute_iou_matrix(expected, tracked).max(1).min() > 0.8


def test_truncated_box_triggers_full_frame_detection(detector, images):
    (full_frame,) = detector.detect_images(images[5:6])
    assert len(full_frame.boxes) >= 2
    upper_half = (full_frame.boxes[:1] + np.array([-10, -10, 10, -110])).astype(int)
    plan = DetectionPlan(Regions(upper_half, np.ones(1), np.zeros(1, bool)), Detections(np.zeros((0, 4)), np.zeros(0)))
    assert np.array_equal(detector.execute_plans([FrameImage(images[5])], [plan])[0].boxes, full_frame.boxes)


@pytest.mark.parametrize("batches", [False, True])
def test_boxes_are_independent_of_batching(detector, detector_settings, images, batches):
    detector = Detector(
        detector.runner, DetectorSettings(**detector_settings), packs_regions=False, batches_frames=batches
    )
    frames = create_frames(images[:4]) + create_frames(images[:3:-2], "hall")
    batched, unbatched = (
        [(box.track, box.frame, *box.box) for frame_boxes in track_batches(detector, *split)[0] for box in frame_boxes]
        for split in ([frames], [[frame] for frame in frames])
    )
    assert batched == unbatched != []


def test_resolution_change_or_restart_assigns_new_track_ids(detector, images):
    static_images = images[5:6] * 3
    boxes, _ = track_batches(
        detector,
        create_frames(static_images + [fit_image(static_images[0], (192, 320))] * 3),
        create_frames(static_images),
    )
    assert [{box.track for box in frame_boxes} for frame_boxes in boxes[2::3]] == [{1, 2}, {3, 4}, {5, 6}]


def test_failing_frame_is_reported_and_stops_only_its_camera(detector, images):
    class CorruptImage(FrameImage):
        def to_rgb(self):
            raise ValueError("corrupt frame")

    door_frames = create_frames(images[:3])
    door_frames[1] = Frame("door", 2, 0.2, CorruptImage(images[1]))
    frames, failed_indices = door_frames + create_frames(images[:3], "hall"), []
    trackers = defaultdict(lambda: CameraTracker(DetectorSettings(), TrackerSettings()))
    with ThreadPoolExecutor(2) as pool:
        boxes = track_frames(
            frames, trackers, detector, pool, Stopwatch(), on_error=lambda index, error: failed_indices.append(index)
        )
    assert failed_indices == [1]
    assert not any(boxes[:3]) and boxes[5]


def test_ignored_zones_of_frame_remove_tracks(detector, images):
    full_frame_zone = [(0, 0), (1, 0), (1, 1), (0, 1)]
    assert len(track_batches(detector, create_frames(images[:4]))[0][-1]) == 2
    assert not any(track_batches(detector, create_frames(images[:4], ignored_zones=(full_frame_zone,)))[0])


def test_tracked_boxes_have_foot_points(detector, images):
    boxes = track_batches(detector, create_frames(images[:4]))[0][-1]
    expected = [(box.box[0] + box.box[2]) / 2 / len(images[0]) for box in boxes]
    assert boxes and [box.point.x for box in boxes] == pytest.approx(expected)
