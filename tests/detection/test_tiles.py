from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crosscam.common.timing import Stopwatch
from crosscam.config.site import DETR_MODEL_NAME, DetectorSettings, TrackerSettings
from crosscam.detection.detections import compute_iou_matrix
from crosscam.detection.models import load_detector
from crosscam.detection.tiles import cover_with_tiles, expand_tile
from crosscam.inference.device import choose_device
from crosscam.inference.resize import fit_image
from crosscam.tracking.camera_tracker import CameraTracker, track_frames
from crosscam.video.frame import Frame
from crosscam.video.image import FrameImage
from devices import create_torch_device, needs_cuda

FRAME_SIZE, TILE_SIZE = (2160, 3840), (360, 640)


def contains_box(outer, inner):
    return (outer[:2] <= inner[:2]).all() and (outer[2:] >= inner[2:]).all()


@given(st.lists(st.tuples(st.integers(0, 3700), st.integers(0, 1900), st.integers(20, 240)), max_size=30))
def test_each_target_is_contained_in_tile_within_network_size(people):
    targets = np.array([[left, top, left + height // 3, top + height] for left, top, height in people]).reshape(-1, 4)
    heights = targets[:, 3] - targets[:, 1]
    tiles = cover_with_tiles(targets, heights, FRAME_SIZE, TILE_SIZE)
    for target, height in zip(targets, heights, strict=True):
        assert any(contains_box(tile.box, target) and height * tile.scale >= min(height, 64) - 1e-6 for tile in tiles)
    for tile in tiles:
        assert ((tile.box[2:] - tile.box[:2] - 1) * tile.scale <= TILE_SIZE[::-1]).all()
        assert contains_box(np.array([0, 0, 3840, 2160]), expand_tile(tile, FRAME_SIZE, TILE_SIZE))
        assert contains_box(expand_tile(tile, FRAME_SIZE, TILE_SIZE) + np.array([-1, -1, 1, 1]), tile.box)


@pytest.mark.parametrize("backend", ["openvino", "cpu", pytest.param("cuda", marks=needs_cuda)])
def test_small_people_in_4k_frame_stay_tracked_when_stationary(scene_videos, detector_settings, backend):
    if detector_settings["model"] == DETR_MODEL_NAME:
        pytest.skip("needs the default detector")
    device = choose_device("cpu") if backend == "openvino" else create_torch_device(backend)
    detector = load_detector(DetectorSettings(), device)
    with av.open(str(scene_videos[0])) as video:
        images = [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)][33:51:3]
    (full_frame_detections,) = detector.detect_images(images[-1:])
    expected = full_frame_detections.boxes[full_frame_detections.scores > 0.5] / 2 + [2000, 1000] * 2
    trackers = defaultdict(lambda: CameraTracker(DetectorSettings(), TrackerSettings()))
    for index, image in enumerate(images + images[-1:] * 3):
        large_image = np.full((*FRAME_SIZE, 3), 128, np.uint8)
        large_image[1000:1144, 2000:2240] = fit_image(image, (144, 240))
        with ThreadPoolExecutor(1) as pool:
            frame = Frame("yard", index + 1, index / 5, FrameImage(large_image))
            (boxes,) = track_frames([frame], trackers, detector, pool, Stopwatch())
    assert len(boxes) == len(expected) == 2
    assert (expected[:, 3] - expected[:, 1]).max() < 100
    assert compute_iou_matrix(expected, np.array([box.box for box in boxes])).max(1).min() > 0.7
