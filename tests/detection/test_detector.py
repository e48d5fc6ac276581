import av
import numpy as np
import pytest

from crosscam.config.site import DetectorSettings
from crosscam.detection import models
from crosscam.detection.detections import compute_iou_matrix
from crosscam.detection.detector import compute_input_sizes
from crosscam.inference.device import choose_device
from crosscam.inference.resize import fit_image
from devices import create_torch_device, parametrize_torch_devices


@pytest.fixture(scope="module")
def two_person_image(scene_videos):
    with av.open(str(scene_videos[0])) as video:
        return list(video.decode(video=0))[45].to_ndarray(format="rgb24")


def select_confident_boxes(detections):
    boxes = detections.boxes[detections.scores > 0.4]
    return boxes[boxes[:, 0].argsort()]


def test_input_sizes_downscale_but_never_upscale():
    assert compute_input_sizes((1080, 1920), 640) == ((360, 640), (384, 640))
    assert compute_input_sizes((288, 360), 640) == ((288, 360), (288, 384))


def test_mixed_size_batch_returns_boxes_in_frame_pixels(two_person_image, detector_settings):
    detector = models.load_detector(DetectorSettings(**detector_settings), choose_device("cpu"))
    small, large, empty = detector.detect_images(
        [two_person_image, fit_image(two_person_image, (576, 960)), np.zeros_like(two_person_image)]
    )
    assert len(select_confident_boxes(small)) == len(select_confident_boxes(large)) == 2
    assert compute_iou_matrix(2 * select_confident_boxes(small), select_confident_boxes(large)).diagonal().min() > 0.8
    assert len(select_confident_boxes(empty)) == 0


@parametrize_torch_devices
def test_torch_runner_matches_openvino_detections(two_person_image, detector_settings, device_kind):
    settings = DetectorSettings(**detector_settings)
    openvino_detector = models.load_detector(settings, choose_device("cpu"))
    torch_detector = models.load_detector(settings, create_torch_device(device_kind))
    first, second = (
        select_confident_boxes(detector.detect_images([two_person_image])[0])
        for detector in (openvino_detector, torch_detector)
    )
    assert len(first) == len(second) == 2
    assert compute_iou_matrix(first, second).diagonal().min() > 0.85
