"""The `detector` argument: a model, a detections file or a function."""

import os
import threading
from collections.abc import Callable
from typing import Any

import cv2

from crosscam.api.detections import parse_detector_output
from crosscam.api.errors import ArgumentTypeError
from crosscam.api.images import ColorOrder
from crosscam.common.arrays import Pixels
from crosscam.config.site import DETR_MODEL_NAME, Site
from crosscam.detection.detections import Detections
from crosscam.detection.detector import Detector
from crosscam.detection.models import load_detector
from crosscam.inference.device import Device

DetectorInput = str | os.PathLike[str] | Callable[[Pixels], Any]


class FunctionDetector:
    """Calls the function from one thread at a time, with an array of its own in the caller's colour order."""

    def __init__(self, function: Callable[[Pixels], Any], color_order: ColorOrder) -> None:
        self._function, self._lock = function, threading.Lock()
        # An Ultralytics model reads every array as BGR.
        self._takes_rgb = color_order == "rgb" and not type(function).__module__.startswith("ultralytics.")

    def detect_people(self, rgb: Pixels) -> Detections:
        image: Any = rgb.copy() if self._takes_rgb else cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR)
        with self._lock:
            return parse_detector_output(self._function(image))


def create_detector(
    detector: DetectorInput | None, site: Site, device: Device, color_order: ColorOrder
) -> Detector | FunctionDetector:
    """Load `detector`, or the site's `detector.model` if it is None."""
    if callable(detector):
        return FunctionDetector(detector, color_order)
    if not isinstance(detector, str | os.PathLike | None):
        raise ArgumentTypeError(f"detector must be a name, a path or a callable, got {type(detector).__name__}")
    settings = site.detector if detector is None else site.detector.model_copy(update={"model": os.fspath(detector)})
    model_detector = load_detector(settings, device, site.calibration)
    model_detector.check_cameras(camera.label for camera in site.cameras)
    if settings.model != DETR_MODEL_NAME or device.uses_torch:  # on a CPU, DETR is exported for each frame size
        model_detector.warm_up([])
    return model_detector
