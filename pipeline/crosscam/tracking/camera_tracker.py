"""The per-frame steps of tracking: plan the detection, run the detector, update the tracks."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager

from crosscam.common.timing import Stopwatch
from crosscam.config.site import DetectorSettings, TrackerSettings
from crosscam.detection.detections import Detections
from crosscam.detection.detector import Detector
from crosscam.detection.roi_planner import DetectionPlan, RoiPlanner
from crosscam.detection.zones import remove_ignored_detections
from crosscam.tracking.foot_points import locate_feet
from crosscam.tracking.tracker import TrackedBox, Tracker
from crosscam.video.frame import Frame

_CAMERAS_PER_GROUP = 8


class CameraTracker:
    """Tracks one camera. Call `plan_detection` and `update_tracks` for each frame before planning the next."""

    def __init__(self, detector: DetectorSettings, tracker: TrackerSettings, track_offset: int = 0) -> None:
        self._detector_size, self._tracker = detector.size, Tracker(tracker, track_offset)
        self._roi_planner = RoiPlanner(detector.size)
        self._frame_size, self._previous_time = (0, 0), -math.inf

    def start_frame(self, frame: Frame) -> None:
        """Register `frame`. Call this instead of `plan_detection` if its detections are already known."""
        if frame.size != self._frame_size or frame.time <= self._previous_time:  # new resolution, or camera restarted
            self._roi_planner = RoiPlanner(self._detector_size)
            self._tracker.end_tracks()
        self._frame_size, self._previous_time = frame.size, frame.time

    def plan_detection(self, frame: Frame) -> DetectionPlan:
        self.start_frame(frame)
        return self._roi_planner.plan_detection(frame.image, frame.time, self._tracker.get_active_tracks(frame.time))

    def update_tracks(self, frame: Frame, detections: Detections) -> list[TrackedBox]:
        detections = remove_ignored_detections(frame.ignored_zones, detections, frame.size)
        return locate_feet(self._tracker.update(frame.number, frame.time, detections), frame.size)


def _raise_error(index: int, error: Exception) -> None:
    raise error


def track_frames(
    frames: Sequence[Frame],
    trackers: Mapping[str, CameraTracker],
    detector: Detector,
    pool: Executor,
    stopwatch: Stopwatch,
    on_boxes: Callable[[int, list[TrackedBox]], None] = lambda index, boxes: None,
    on_error: Callable[[int, Exception], None] = _raise_error,
) -> list[list[TrackedBox]]:
    """Return each frame's tracked boxes. The result for a frame is independent of the rest of the batch.

    Cameras run concurrently in `pool`: individually, or in groups if `detector.batches_frames` is set.
    `on_boxes` receives each frame's index and boxes in its camera's thread, in that camera's frame order.
    `on_error` receives the index of a frame that failed, and that camera's later frames are skipped.
    """
    indices_by_tracker: dict[CameraTracker, list[int]] = defaultdict(list)
    for index, frame in enumerate(frames):
        indices_by_tracker[trackers[frame.camera]].append(index)
    boxes: list[list[TrackedBox]] = [[] for _ in frames]

    failed_cameras: set[str] = set()

    @contextmanager
    def isolate_error(index: int) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            failed_cameras.add(frames[index].camera)
            on_error(index, error)

    def detect_batch(plans: dict[int, DetectionPlan]) -> dict[int, Detections]:
        """Detect in a batch. If it fails, retry frame by frame to isolate the failing frame."""
        try:
            detections = detector.detect_frames([frames[index] for index in plans], list(plans.values()))
            return dict(zip(plans, detections, strict=True))
        except Exception:
            results = {}
            for index, plan in plans.items():
                with isolate_error(index):
                    (results[index],) = detector.detect_frames([frames[index]], [plan])
            return results

    def track_group(group: Sequence[list[int]]) -> None:
        for row in itertools.zip_longest(*group):
            indices = [index for index in row if index is not None and frames[index].camera not in failed_cameras]
            plans = {}
            with stopwatch("motion", len(indices)):
                for index in indices:
                    with isolate_error(index):
                        plans[index] = trackers[frames[index].camera].plan_detection(frames[index])
            with stopwatch("detect", sum(plan.needs_inference for plan in plans.values())):
                results = detect_batch(plans)
            for index, detections in results.items():
                with isolate_error(index):
                    with stopwatch("track"):
                        boxes[index] = trackers[frames[index].camera].update_tracks(frames[index], detections)
                    on_boxes(index, boxes[index])

    # A network batch has one frame size, so cameras of equal size are grouped.
    cameras = sorted(indices_by_tracker.values(), key=lambda indices: frames[indices[0]].size)
    group_size = _CAMERAS_PER_GROUP if detector.batches_frames else 1
    groups = [cameras[start : start + group_size] for start in range(0, len(cameras), group_size)]
    list((pool.map if len(groups) > 1 else map)(track_group, groups))
    return boxes
