"""The steps of the CUDA path against the CPU path: on CPU tensors everywhere, and on a GPU where there is one."""

import threading

import numpy as np
import pytest
import torch

from crosscam.common.arrays import l2_normalise
from crosscam.config.site import DetectorSettings, Site
from crosscam.detection.detections import compute_iou_matrix
from crosscam.detection.models import load_detector, resolve_detector_model
from crosscam.errors import CrosscamError
from crosscam.inference.cuda import TorchRunner
from crosscam.inference.device import choose_device
from crosscam_workers.offline.offline_ingest import ingest_offline
from crosscam_workers.runtime.models import load_models
from devices import create_torch_device, needs_cuda, parametrize_torch_devices


@parametrize_torch_devices
def test_torch_observations_match_openvino_observations(scene_videos, detector_settings, device_kind):
    unquantised = {"quantise": False}
    site = Site(cameras=[{"source": scene_videos[0]}], detector=detector_settings | unquantised, embedder=unquantised)
    expected, actual = (
        ingest_offline(site, load_models(site, device, []), seconds=4).observations
        for device in (choose_device("cpu"), create_torch_device(device_kind))
    )
    assert len({observation.track for observation in actual}) == len({observation.track for observation in expected})
    pairs = [(first, second) for first in expected for second in actual if first.id == second.id]
    assert len(pairs) >= 4
    for first, second in pairs:
        assert compute_iou_matrix(np.array([first.box]), np.array([second.box])).item() > 0.8
        assert first.embedding @ second.embedding > 0.85
        assert (
            np.vdot(*(l2_normalise(observation.patches.astype("f4").ravel()) for observation in (first, second))) > 0.8
        )


@parametrize_torch_devices
def test_device_patches_equal_host_patches(detector_settings, device_kind):
    site = Site(cameras=[{"source": "unused"}], detector=detector_settings)
    models = load_models(site, create_torch_device(device_kind), [])
    crops = list(np.random.default_rng(0).integers(0, 256, (35, 90, 40, 3), np.uint8))
    embeddings = models.embedder.embed_crops(crops)
    assert embeddings.feature_maps.device.type == device_kind
    expected = models.patch_model.describe(embeddings.feature_maps.cpu().numpy())
    assert models.patch_model.describe(embeddings.feature_maps) == pytest.approx(expected, abs=2e-3)
    assert models.embedder.embed_crops(crops[33:34]).vectors[0] == pytest.approx(
        embeddings.vectors[33], abs=0 if device_kind == "cuda" else 1e-5
    )


@needs_cuda
@pytest.mark.parametrize(
    "kind", ["yolov5n", "yolov8n", "yolov10n", "yolo11n-seg", "yolo11n-pose", "yolo26n-seg", "yolo26n-pose", "fused"]
)
def test_each_yolo_variant_is_captured_for_two_sizes(tmp_path, kind):
    from ultralytics import YOLO

    from crosscam.detection.yolo import build_yolo

    yolo = YOLO(f"{'yolo26n' if kind == 'fused' else kind}.yaml").model
    yolo.names = {index: str(index or "person") for index in yolo.names}
    if kind == "fused":  # only the one-to-one head is left
        yolo.model[-1].end2end = True
        yolo.fuse(verbose=False)
    torch.save({"model": yolo}, tmp_path / "custom.pt")
    gpu_runner, cpu_runner = (TorchRunner(build_yolo(tmp_path / "custom.pt"), name, 2) for name in ("cuda:0", "cpu"))
    for size in ((128, 192), (192, 128), (128, 192)):
        images = [np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8)]
        (boxes, scores), (expected_boxes, expected_scores) = gpu_runner(images, size), cpu_runner(images, size)
        assert scores.max() == pytest.approx(expected_scores.max(), abs=1e-3)
        assert boxes.shape == expected_boxes.shape
        assert kind == "fused" or boxes == pytest.approx(expected_boxes, abs=1)  # that head sorts by equal scores


@needs_cuda
def test_graph_capture_tolerates_concurrent_gpu_use(detector_settings):
    stop_event, sums = threading.Event(), []

    def generate_gpu_load():
        while not stop_event.is_set():
            sums.append(torch.ones(1000, device="cuda").sum().item())

    thread = threading.Thread(target=generate_gpu_load)
    thread.start()
    try:
        detector = load_detector(DetectorSettings(**detector_settings), choose_device("cuda"))
        (detections,) = detector.detect_images([np.zeros((100, 100, 3), np.uint8)])
    finally:
        stop_event.set()
        thread.join()
    assert (len(detections.boxes), set(sums)) == (0, {1000})


@needs_cuda
def test_out_of_memory_error_names_input_size(detector_settings):
    from crosscam.detection.yolo import build_yolo

    runner = TorchRunner(build_yolo(resolve_detector_model(detector_settings["model"]).path), "cuda:0", 10**6)
    with pytest.raises(CrosscamError, match="GPU 0 ran out of memory while running a model on 640 × 640 images"):
        runner([np.zeros((640, 640, 3), np.uint8)], (640, 640))
