"""Tracking people across cameras whose frames a caller supplies."""

import dataclasses
import math
import numbers
import threading
from datetime import datetime
from typing import Any

from crosscam.api.association import IdentityAssociator
from crosscam.api.camera import CameraState
from crosscam.api.detections import parse_detections
from crosscam.api.detector import DetectorInput, FunctionDetector, create_detector
from crosscam.api.devices import DeviceName, select_device
from crosscam.api.errors import ArgumentTypeError, ArgumentValueError
from crosscam.api.history import TrackTable, build_table
from crosscam.api.images import ColorOrder, ImageInput, check_color_order, check_image, convert_to_frame_image
from crosscam.api.result import TrackingResult
from crosscam.api.site import SiteInput, load_site
from crosscam.common.timestamps import parse_timestamp
from crosscam.detection.detector import Detector
from crosscam.errors import CrosscamError

_FINISHED_MESSAGE = "update() was called after finish(): create a new MultiCameraTracker"
_MAX_CORES_PER_IMAGE = 4


class MultiCameraTracker:
    """Assigns each person one identity across cameras. It needs no Redis, and writes no frames or results to disk.

    Several threads may call `update`, one for each camera. From one thread, the same calls give the same results.
    """

    def __init__(
        self,
        site: SiteInput | None = None,
        *,
        detector: DetectorInput | None = None,
        color_order: ColorOrder = "bgr",
        device: DeviceName | None = None,
        keep_history: bool = True,
        background_detection: bool = False,
    ) -> None:
        """Load the embedder, and `detector` if it is given. The site's detector is loaded when a frame needs it.

        Args:
            site: The path of a site file, or a dictionary with the same keys.
            detector: A model's name or path, a MOTChallenge detections file or a directory of them, or a function
                from a frame to its boxes. The default is the site's `detector.model`.
            color_order: The channel order of arrays: "bgr" as in OpenCV, or "rgb".
            device: "auto", "cpu" or "cuda". The default is the site's `device`.
            keep_history: Whether to keep every box for `finish`. With False, memory does not grow with time.
            background_detection: Whether each camera detects on its own thread, without blocking `update`. This
                raises the throughput of several cameras and leaves the table of `finish` unchanged, but `update`
                then always extrapolates, from a frame that is up to 2 / `detector.fps` seconds old.
        """
        check_color_order(color_order)
        self._site, self._color_order, self._keeps_history = load_site(site), color_order, keep_history
        self._detects_in_background = background_detection
        embedder_device = select_device(self._site.device if device is None else device)
        # A caller that waits for each frame needs low latency, so the detector divides one image among the cores.
        cores_per_image = 1 if background_detection else min(embedder_device.core_count, _MAX_CORES_PER_IMAGE)
        self._device = dataclasses.replace(embedder_device, cores_per_image=cores_per_image)
        self._detector = None if detector is None else create_detector(detector, self._site, self._device, color_order)
        self._associator: IdentityAssociator | None = IdentityAssociator(self._site, embedder_device, keep_history)
        self._cameras: dict[str, CameraState] = {}
        self._latest_time = -math.inf
        self._table: TrackTable | None = None
        self._lock, self._detector_lock = threading.Lock(), threading.Lock()

    def update(
        self,
        camera: str,
        frame: ImageInput,
        timestamp: float | datetime,
        *,
        boxes: Any = None,
        scores: Any = None,
        frame_number: int | None = None,
    ) -> TrackingResult:
        """Add a camera's next frame, and return the people in it. An array may be overwritten afterwards.

        Args:
            camera: The camera's name.
            frame: A uint8 array of shape (height, width, 3), a PyAV frame, a PIL image, or the path of an image file.
            timestamp: The capture time, in seconds or as a datetime, on a clock that all cameras share.
            boxes: This frame's detections: N × (left, top, right, bottom) in pixels, Ultralytics results or
                `supervision.Detections`. Without them, the detector runs on `detector.fps` frames a second, and
                the boxes in the other frames are extrapolated.
            scores: For an array of boxes, the confidence of each, from 0 to 1. The default is 1.
            frame_number: Counted from 1. The default is one more than that of the camera's previous frame.
        """
        if not isinstance(camera, str):
            raise ArgumentTypeError(f"camera must be a name of type str, got {type(camera).__name__}")
        check_image(frame, "frame")
        if boxes is None and scores is not None:
            raise ArgumentValueError("scores was given without boxes")
        if not isinstance(frame_number, numbers.Integral | None):
            raise ArgumentTypeError(f"frame_number must be an integer, got {type(frame_number).__name__}")
        detections = None if boxes is None else parse_detections(boxes, scores)
        seconds, state = _convert_to_seconds(timestamp), self._get_camera(camera)
        with state.lock:
            if self._associator is None:
                raise CrosscamError(_FINISHED_MESSAGE)
            time = seconds + state.clock_offset
            frame_number = state.check_order(time, frame_number)
            self._check_lag(camera, time)
            if detections is None and (result := state.skip_frame(frame_number, time)) is not None:
                return result
            source = self._get_detector() if detections is None else detections
            is_deferred = self._detects_in_background and detections is None
            image = convert_to_frame_image(frame, self._color_order, copies_array=is_deferred)
            result = (state.submit_frame if is_deferred else state.analyse_frame)(frame_number, time, image, source)
            self._latest_time = max(self._latest_time, time)
            return result

    def finish(self) -> TrackTable:
        """Run the last re-ranking, release the models, and return every box under its final identity.

        Frames that were not analysed, and gaps of up to two seconds, are interpolated. Later calls return the same
        table. With `keep_history=False` it has no rows.
        """
        with self._lock:
            if self._table is None:
                associator, self._associator = self._associator, None
                if associator is None:
                    raise CrosscamError("an earlier call of finish() failed")
                for state in self._cameras.values():
                    with state.lock:
                        state.close()
                histories = {name: state.history for name, state in self._cameras.items()}
                self._table = build_table(histories, associator.finish())
                self._cameras, self._detector = {}, None
            return self._table

    def _get_camera(self, name: str) -> CameraState:
        with self._lock:
            if self._associator is None:
                raise CrosscamError(_FINISHED_MESSAGE)
            if name not in self._cameras:
                self._cameras[name] = CameraState(name, self._site, self._associator, self._keeps_history)
            return self._cameras[name]

    def _get_detector(self) -> Detector | FunctionDetector:
        with self._detector_lock:
            self._detector = self._detector or create_detector(None, self._site, self._device, self._color_order)
            return self._detector

    def _check_lag(self, camera: str, time: float) -> None:
        """Reject a frame so far behind the other cameras that its tracklets would expire from the gallery at once."""
        if (lag_seconds := self._latest_time - time) >= (limit := self._site.matcher.gallery_seconds):
            raise ArgumentValueError(
                f"the timestamp of '{camera}' is {lag_seconds:g} s behind another camera's, and "
                f"matcher.gallery_seconds is {limit:g}: use one clock for all cameras, and pass frames in time order"
            )


def _convert_to_seconds(timestamp: object) -> float:
    """Return seconds since the epoch. A datetime without a time zone is local time, as in `datetime.timestamp`."""
    if isinstance(timestamp, bool) or not isinstance(timestamp, numbers.Real | datetime):
        raise ArgumentTypeError(f"timestamp must be a number of seconds or a datetime, got {type(timestamp).__name__}")
    try:
        return parse_timestamp(timestamp.timestamp() if isinstance(timestamp, datetime) else float(timestamp))
    except (ValueError, OverflowError) as error:
        raise ArgumentValueError(f"timestamp {timestamp} is out of range: {error}") from None
