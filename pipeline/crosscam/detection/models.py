"""Resolving, downloading and loading the detector that `detector.model` names."""

import re
import shutil
import urllib.request
from http.client import HTTPException
from pathlib import Path

from crosscam.common.extras import require_extra
from crosscam.common.files import write_atomically
from crosscam.common.process_state import isolate_imports
from crosscam.config.site import DETR_MODEL_NAME, DetectorSettings
from crosscam.detection.detector import Detector
from crosscam.detection.mot_file import MotFileDetector
from crosscam.errors import CrosscamError
from crosscam.inference.device import Device
from crosscam.inference.loader import load_runner
from crosscam.inference.model_files import compute_fingerprint, find_model, get_cache_directory, require_model
from crosscam.inference.runner import Model

ULTRALYTICS_RELEASE_URL = "https://github.com/ultralytics/assets/releases/download/v8.4.0"
_KNOWN_FINGERPRINTS = {"yolo26n.pt": "9b09cc8bf347f0fc"}
_DETR_FILES = ["config.json", "model.safetensors"]


class DetectorUnavailableError(CrosscamError):
    """The weights are not on this machine and cannot be downloaded."""


def load_detector(settings: DetectorSettings, device: Device, calibration: Path | None = None) -> Detector:
    if is_detections_path(settings.model):
        return MotFileDetector(Path(settings.model), settings)
    model = resolve_detector_model(settings.model)
    if model.path.suffix.lower() == ".onnx":
        from crosscam.detection.onnx_yolo import OnnxYoloRunner
        from crosscam.inference.quantise import find_ranges

        onnx_runner = OnnxYoloRunner(
            model.path, device, find_ranges(model.tag, calibration) if settings.quantise else None
        )
        return Detector(onnx_runner, settings, packs_regions=onnx_runner.fixed_size is None and not device.uses_torch)
    runner = load_runner(model, device, quantise=settings.quantise, calibration=calibration)
    return Detector(
        runner,
        settings,
        packs_regions=model.has_dynamic_size and not device.uses_torch,
        batches_frames=device.uses_torch,
    )


def is_detections_path(name: str) -> bool:
    """Return whether `name` is a MOTChallenge detections file, or a directory of them."""
    return Path(name).suffix.lower() in (".txt", ".csv") or (name not in (DETR_MODEL_NAME, "") and Path(name).is_dir())


def resolve_detector_model(name: str) -> Model:
    if name == DETR_MODEL_NAME:
        require_extra("transformers", "the DETR detector")
        directory = _fetch_detr_directory()
        tag = f"detr-{compute_fingerprint(directory / 'model.safetensors')}"
        return Model("crosscam.detection.detr:build_detr", directory, tag, (480, 640))
    if not find_model(name) and re.fullmatch(r"yolo[\w-]+\.pt", name):
        _download_yolo_weights(name)
    path = require_model(name)
    return Model(
        "crosscam.detection.yolo:build_yolo",
        path,
        f"yolo-{compute_fingerprint(path)}",
        (256, 320),
        has_dynamic_size=True,
    )


def _download_yolo_weights(name: str) -> None:
    url = f"{ULTRALYTICS_RELEASE_URL}/{name}"
    try:
        with write_atomically(get_cache_directory() / name) as temporary_path:
            with urllib.request.urlopen(url, timeout=10) as response, temporary_path.open("wb") as file:
                shutil.copyfileobj(response, file)
                missing_byte_count = response.length
            if missing_byte_count or _KNOWN_FINGERPRINTS.get(name) not in (None, compute_fingerprint(temporary_path)):
                raise OSError("the download is incomplete or has the wrong checksum")
    except (OSError, HTTPException) as error:
        raise DetectorUnavailableError(
            f"{name} is not in CROSSCAM_MODELS and cannot be downloaded ({getattr(error, 'reason', error)}). Either "
            f"fetch {url} into a directory and set CROSSCAM_MODELS to that directory, or use the slower DETR "
            f"from Hugging Face with --detector {DETR_MODEL_NAME}"
        ) from None


def _fetch_detr_directory() -> Path:
    if (directory := find_model(DETR_MODEL_NAME)) and all((directory / name).exists() for name in _DETR_FILES):
        return directory
    with isolate_imports():
        from huggingface_hub import snapshot_download

    directory = get_cache_directory() / Path(DETR_MODEL_NAME).name
    try:
        # One worker reuses the open connection. Opening a second fails if HF_HUB_ETAG_TIMEOUT is very large.
        snapshot_download(DETR_MODEL_NAME, local_dir=directory, allow_patterns=_DETR_FILES, max_workers=1)
    except Exception as error:  # the hub's client raises its HTTP library's own types
        raise DetectorUnavailableError(f"cannot download {DETR_MODEL_NAME} from Hugging Face: {error}") from None
    return directory
