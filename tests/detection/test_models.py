import http.server
import threading
from functools import partial

import numpy as np
import pytest

from crosscam.config.site import DETR_MODEL_NAME, DetectorSettings
from crosscam.detection import models
from crosscam.detection.models import resolve_detector_model
from crosscam.errors import CrosscamError
from crosscam.inference.device import choose_device


@pytest.fixture
def release_directory(tmp_path, monkeypatch):
    """Serve a directory in place of Ultralytics' release, with no local models."""
    monkeypatch.delenv("CROSSCAM_MODELS", raising=False)
    monkeypatch.setenv("CROSSCAM_CACHE", str(tmp_path / "cache"))
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setattr(models, "ULTRALYTICS_RELEASE_URL", f"http://127.0.0.1:{server.server_port}")
        yield tmp_path
        server.shutdown()


def test_weights_are_downloaded_once(release_directory):
    (release_directory / "yolo11s.pt").write_bytes(b"weights")
    assert models.resolve_detector_model("yolo11s.pt").path == release_directory / "cache" / "yolo11s.pt"
    (release_directory / "yolo11s.pt").unlink()
    assert models.resolve_detector_model("yolo11s.pt").path.read_bytes() == b"weights"


def test_failed_download_names_both_alternatives(release_directory):
    with pytest.raises(CrosscamError, match=f"CROSSCAM_MODELS to that directory.*--detector {DETR_MODEL_NAME}"):
        models.resolve_detector_model("yolo26n.pt")


def test_download_with_wrong_checksum_is_discarded(release_directory):
    (release_directory / "yolo26n.pt").write_bytes(b"a sign-in page")
    with pytest.raises(CrosscamError, match="wrong checksum"):
        models.resolve_detector_model("yolo26n.pt")
    assert not list((release_directory / "cache").iterdir())


def test_invalid_checkpoint_is_rejected(release_directory):
    (release_directory / "custom.pt").write_bytes(b"not a model")
    detector = models.load_detector(DetectorSettings(model=str(release_directory / "custom.pt")), choose_device("cpu"))
    with pytest.raises(CrosscamError, match="not an Ultralytics checkpoint"):
        detector.detect_images([np.zeros((64, 64, 3), np.uint8)])


def test_partial_detr_download_is_completed(tmp_path, monkeypatch):
    directory = tmp_path / "detr-resnet-50"
    directory.mkdir()
    (directory / "model.safetensors").touch()
    monkeypatch.setenv("CROSSCAM_CACHE", str(tmp_path))
    monkeypatch.delenv("CROSSCAM_MODELS", raising=False)
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda *_, **__: (directory / "config.json").touch())
    assert (resolve_detector_model(DETR_MODEL_NAME).path / "config.json").exists()
