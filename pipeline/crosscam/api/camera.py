"""The tracks of one camera whose frames a caller supplies."""

import math
import threading
from collections import defaultdict
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from crosscam.api.association import AssociationInput, IdentityAssociator
from crosscam.api.detector import FunctionDetector
from crosscam.api.errors import ArgumentValueError
from crosscam.api.history import BoxHistory
from crosscam.api.result import NO_DETECTION, TrackingResult
from crosscam.common.arrays import Floats, Integers
from crosscam.config.site import Site
from crosscam.detection.detections import NO_DETECTIONS, Detections
from crosscam.detection.detector import Detector
from crosscam.detection.external import select_trackable
from crosscam.embedding.crop_sampler import CropSampler
from crosscam.export.identities import UNKNOWN_IDENTITY
from crosscam.inference.runner import Size
from crosscam.tracking.camera_tracker import CameraTracker
from crosscam.tracking.tracker import TrackedBox
from crosscam.video.frame import Frame
from crosscam.video.image import FrameImage
from crosscam.video.reader_state import ReaderState

DetectionSource = Detections | Detector | FunctionDetector
"""A frame's detections, or the detector that computes them."""


@dataclass(frozen=True)
class _TrackedFrame:
    """The tracker's output for one frame. The arrays have one row for each visible track."""

    time: float
    size: Size
    detections: Detections
    detection_indices: Integers
    velocities: Floats
    """The velocity of each box's centre, in pixels per second."""
    association_input: AssociationInput


@dataclass(frozen=True)
class _AnalysedFrame:
    tracked: _TrackedFrame
    identities: Integers

    def build_result(self) -> TrackingResult:
        """Return a result with its own arrays, which the caller may modify."""
        tracked = self.tracked
        return TrackingResult(
            boxes=tracked.detections.boxes.astype(float),
            scores=tracked.detections.scores.astype(float),
            track_ids=np.array(tracked.association_input.tracks, int),
            identities=self.identities.copy(),
            detection_indices=tracked.detection_indices.copy(),
        )

    def extrapolate_result(self, time: float) -> TrackingResult:
        """Return the result with its boxes moved to `time`, without those that leave the frame."""
        result, tracked = self.build_result(), self.tracked
        corners = result.boxes.reshape(-1, 2, 2) + tracked.velocities[:, None] * (time - tracked.time)
        corners = corners.clip(0, tracked.size[::-1])
        is_visible = (corners[:, 1] > corners[:, 0]).all(1)
        return TrackingResult(
            boxes=corners[is_visible].reshape(-1, 4),
            scores=result.scores[is_visible],
            track_ids=result.track_ids[is_visible],
            identities=result.identities[is_visible],
            detection_indices=np.full(np.count_nonzero(is_visible), NO_DETECTION),
        )


_EMPTY_FRAME = _AnalysedFrame(
    _TrackedFrame(0, (0, 0), NO_DETECTIONS, np.zeros(0, int), np.zeros((0, 2)), AssociationInput((), ())),
    np.zeros(0, int),
)


class CameraState:
    def __init__(self, name: str, site: Site, associator: IdentityAssociator, keeps_history: bool) -> None:
        settings = next((camera for camera in site.cameras if camera.label == name), None)
        if site.cameras and settings is None:
            names = ", ".join(camera.label for camera in site.cameras)
            raise ArgumentValueError(f"the site has no camera named '{name}'; its cameras are {names}")
        self.clock_offset, self._ignored_zones = (settings.clock_offset, settings.ignore) if settings else (0.0, ())
        self.lock = threading.Lock()
        """Held by the caller around every other method."""
        self.history = BoxHistory()
        self._name, self._site, self._associator, self._keeps_history = name, site, associator, keeps_history
        self._tracker, self._crop_sampler = CameraTracker(site.detector, site.tracker), CropSampler(site.crops)
        self._compute_slot = ReaderState(site.detector.fps).compute_slot
        self._frame_number, self._time = 0, -math.inf
        self._first_time: float | None = None
        self._analysed_slot, self._analysed = -math.inf, _EMPTY_FRAME
        self._identities: dict[int, int] = {}
        self._pending_identities: Future[dict[int, int]] | None = None
        self._executor = ThreadPoolExecutor(1, "camera")  # its thread starts with the first `submit_frame`
        self._submitted: tuple[Future[_TrackedFrame], Future[dict[int, int]]] | None = None

    def check_order(self, time: float, frame_number: int | None) -> int:
        """Return the number of the frame at `time`, which must come after the camera's previous frame."""
        if time <= self._time:
            raise ArgumentValueError(
                f"timestamp must increase within a camera: '{self._name}' got {time - self.clock_offset} after "
                f"{self._time - self.clock_offset}"
            )
        if frame_number is not None and frame_number <= self._frame_number:
            raise ArgumentValueError(
                f"frame_number must be at least {self._frame_number + 1} for '{self._name}', got {frame_number}"
            )
        return self._frame_number + 1 if frame_number is None else frame_number

    def skip_frame(self, frame_number: int, time: float) -> TrackingResult | None:
        """Return extrapolated boxes, or None for the first frame of each 1 / `detector.fps` seconds."""
        if self._first_time is None or self._compute_slot(time - self._first_time) > self._analysed_slot:
            return None
        self._frame_number, self._time = frame_number, time
        return self._analysed.extrapolate_result(time)

    def analyse_frame(
        self, frame_number: int, time: float, image: FrameImage, source: DetectionSource
    ) -> TrackingResult:
        """Track the people in a frame, and return them."""
        self._collect_submitted_frame()
        tracked = self._track_frame(frame_number, time, image, source)
        self._mark_analysed(frame_number, time)
        self._assign_identities(tracked, self._associator.submit(self._name, time, lambda: tracked.association_input))
        return self._analysed.build_result()

    def submit_frame(
        self, frame_number: int, time: float, image: FrameImage, source: DetectionSource
    ) -> TrackingResult:
        """Start tracking a frame on the camera's thread, and return boxes extrapolated from the previous analysis."""
        self._collect_submitted_frame()
        tracking = self._executor.submit(self._track_frame, frame_number, time, image, source)
        # Queueing the association now keeps it in call order, whichever camera finishes first.
        association = self._associator.submit(self._name, time, lambda: tracking.result().association_input)
        self._submitted = tracking, association
        self._mark_analysed(frame_number, time)
        return self._analysed.extrapolate_result(time)

    def close(self) -> None:
        """Wait for the camera's background work, and raise its error if it failed."""
        self._executor.shutdown()
        self._collect_submitted_frame()
        self._collect_identities()

    def _mark_analysed(self, frame_number: int, time: float) -> None:
        if self._first_time is None:
            self._first_time = time
        self._frame_number, self._time = frame_number, time
        self._analysed_slot = self._compute_slot(time - self._first_time)

    def _collect_submitted_frame(self) -> None:
        submitted, self._submitted = self._submitted, None
        if submitted:
            tracking, association = submitted
            self._assign_identities(tracking.result(), association)

    def _track_frame(self, frame_number: int, time: float, image: FrameImage, source: DetectionSource) -> _TrackedFrame:
        frame = Frame(self._name, frame_number, time, image, self._ignored_zones)
        detections, detection_indices = self._detect_people(frame, source)
        boxes = self._tracker.update_tracks(frame, detections)
        if self._keeps_history:
            self.history.append(boxes)
        visible = [tracked for tracked in boxes if tracked.time == time]
        rows = _find_rows(visible, detections)
        visible, rows = [visible[index] for index in np.argsort(rows)], sorted(rows)
        velocities = np.array([tracked.velocity * (tracked.box[3] - tracked.box[1]) for tracked in visible])
        crops = self._crop_sampler.sample_crops(frame, boxes)
        return _TrackedFrame(
            time,
            frame.size,
            Detections(detections.boxes[rows], detections.scores[rows]),
            detection_indices[rows],
            velocities.reshape(-1, 2),
            AssociationInput(crops, [tracked.track for tracked in visible], boxes),
        )

    def _detect_people(self, frame: Frame, source: DetectionSource) -> tuple[Detections, Integers]:
        """Return the trackable detections, and the index of each among the caller's."""
        if isinstance(source, Detector):
            (detections,) = source.detect_frames([frame], [self._tracker.plan_detection(frame)])
            return detections, np.full(len(detections.boxes), NO_DETECTION)
        detections = source if isinstance(source, Detections) else source.detect_people(frame.to_rgb())
        self._tracker.start_frame(frame)
        return select_trackable(detections, frame.size, self._site.detector.min_score)

    def _assign_identities(self, tracked: _TrackedFrame, association: Future[dict[int, int]]) -> None:
        """Give known tracks their identities from the previous analysis. Only a new track waits for `association`."""
        try:
            self._collect_identities()
        finally:
            self._pending_identities = association
        tracks = tracked.association_input.tracks
        if any(track not in self._identities for track in tracks):
            self._collect_identities()
        self._identities = {track: self._identities.get(track, UNKNOWN_IDENTITY) for track in tracks}
        self._analysed = _AnalysedFrame(tracked, np.array(list(self._identities.values()), int))

    def _collect_identities(self) -> None:
        pending, self._pending_identities = self._pending_identities, None
        if pending:
            self._identities |= pending.result()


def _find_rows(boxes: list[TrackedBox], detections: Detections) -> list[int]:
    """Return the row of each tracked box in `detections`. The tracker reports boxes and scores unchanged."""
    rows = defaultdict(list)
    for row, (box, score) in enumerate(zip(detections.boxes.tolist(), detections.scores.tolist(), strict=True)):
        rows[(*box, score)].append(row)
    return [rows[(*tracked.box.tolist(), tracked.score)].pop(0) for tracked in boxes]
