import dataclasses
import json

import cv2
import numpy as np

from crosscam.config.site import EmbedderSettings
from crosscam.embedding.embedder import load_embedder
from crosscam.embedding.observation_builder import load_patch_model
from crosscam.inference.device import choose_device
from crosscam.linking.camera_calibration import CameraCalibration
from crosscam.linking.embedding_sum import EmbeddingSum
from crosscam.linking.transitions import Comparison
from crosscam.messages.types import Event
from crosscam_workers.offline.calibration import patches
from footage import write_video
from people import create_embedding, create_observation


def test_calibration_enables_int8_for_custom_embedder(
    run_crosscam, shared_directory, write_site_file, scene_videos, tmp_path
):
    embedder_settings, output_directory = (
        {"model": str(shared_directory / "models" / "osnet_x0_25_msmt17.onnx")},
        tmp_path / "calibration",
    )
    site_path = write_site_file(
        *scene_videos[:2], embedder=embedder_settings, calibration=str(output_directory), device="cpu"
    )
    report = json.loads(run_crosscam("calibrate", "--config", site_path, "--out", output_directory, "--json").stdout)
    assert (report["embedder"]["was"], report["embedder"]["kept"]) == ("FP32", True)
    assert set(report["cameras"]) == {"entrance", "hall"}
    assert not report["patch_model"]["fitted"]
    result = run_crosscam("run", "--config", site_path)
    assert result.returncode == 0
    assert "(INT8).\n" in result.stderr


def test_failed_calibration_keeps_previous_files(run_crosscam, write_site_file, tmp_path):
    (tmp_path / "adaptation.json").write_text("earlier")
    result = run_crosscam("calibrate", "--config", write_site_file(write_video(tmp_path / "a.mp4")), "--out", tmp_path)
    assert result.returncode == 1
    assert "to calibrate on" in result.stderr
    assert (tmp_path / "adaptation.json").read_text() == "earlier"


def test_calibration_load_keeps_only_transition_times_for_other_embedder(tmp_path):
    comparisons = {("a", "b"): [Comparison(0.25, None), Comparison(None, 12.0)]}
    CameraCalibration({"a": EmbeddingSum(create_embedding(1), 4.0)}, comparisons).save(tmp_path, "one")
    loaded = CameraCalibration.load(tmp_path, "one")
    assert loaded.comparisons == comparisons
    assert (loaded.camera_sums["a"].total == create_embedding(1)).all()
    assert CameraCalibration.load(tmp_path, "other") == CameraCalibration({}, comparisons)


def test_calibrate_patches_fits_model_only_with_enough_identities(tmp_path, monkeypatch):
    monkeypatch.setattr(patches, "MIN_IDENTITY_COUNT", 9)
    rng, observations, events = np.random.default_rng(0), [], []
    for identity in range(1, 10):
        base_colours = rng.integers(0, 220, (4, 1, 3)).repeat(16, 0)
        for camera in "ab":
            jpeg = cv2.imencode(".jpg", (base_colours + rng.integers(0, 35, (64, 24, 3))).astype(np.uint8))[1].tobytes()
            observations.append(dataclasses.replace(create_observation(identity, camera, identity, 0), crop_jpeg=jpeg))
            events.append(Event("", "appearance", 0, identity, None, camera, identity, 0))
    embedder = load_embedder(EmbedderSettings(), choose_device("cpu"))
    assert not patches.calibrate_patches(observations[2:], events, embedder, tmp_path)["fitted"]
    assert patches.calibrate_patches(observations, events, embedder, tmp_path)["fitted"]
    site_model, shipped_model = (
        load_patch_model(EmbedderSettings(), embedder, directory) for directory in (tmp_path, None)
    )
    assert not np.array_equal(site_model.mean, shipped_model.mean)
