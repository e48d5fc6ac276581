"""The models of a run, loaded and warmed up before the first frame is read."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

from crosscam.config.site import Site
from crosscam.detection.detector import Detector
from crosscam.detection.models import load_detector
from crosscam.embedding.embedder import Embedder, load_embedder
from crosscam.embedding.observation_builder import load_patch_model
from crosscam.inference.device import Device
from crosscam.inference.runner import Size
from crosscam.reranking.dpml.model import PatchModel
from crosscam.video.backend import DecodeBackend, create_decode_backend


@dataclass(frozen=True)
class Models:
    device: Device
    detector: Detector
    embedder: Embedder
    patch_model: PatchModel | None
    decode_backend: DecodeBackend


def load_models(site: Site, device: Device, frame_sizes: Iterable[Size], calibration: Path | None = None) -> Models:
    # Inference uses every core, so the thread pools of OpenCV and BLAS would only add contention.
    cv2.setNumThreads(0)
    threadpool_limits(1, "blas")
    detector, embedder = (
        load_detector(site.detector, device, calibration),
        load_embedder(site.embedder, device, calibration),
    )
    detector.check_cameras(camera.label for camera in site.cameras)
    patch_model = load_patch_model(site.embedder, embedder, calibration)
    with ThreadPoolExecutor(1) as pool:  # each takes about a second to compile on a CPU
        embedder_warm_up = pool.submit(embedder.embed_crops, [np.zeros((*embedder.size, 3), np.uint8)])
        if device.kind == "cuda":
            embedder_warm_up.result()  # a CUDA graph capture synchronises the device, which another capture forbids
        detector.warm_up(frame_sizes)
        embedder_warm_up.result()
    return Models(device, detector, embedder, patch_model, create_decode_backend(device))
