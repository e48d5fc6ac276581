"""Analysing cameras in this process."""

import dataclasses
import threading
import time
from collections.abc import Callable
from contextlib import closing

from crosscam.alerts.presence import PresenceDetector
from crosscam.common.timing import Stopwatch
from crosscam.config.site import Rule, Site
from crosscam.embedding.jpeg import encode_jpeg
from crosscam.inference.resize import compute_reduced_size
from crosscam.messages.types import Preview
from crosscam.tracking.tracker import TrackedBox
from crosscam.video.cameras import open_camera
from crosscam.video.frame import Frame
from crosscam.video.health import CameraHealth
from crosscam.video.multiplexer import DecodeContext, FrameMultiplexer
from crosscam_workers.ingest.analysis.frame_loop import FrameLoop
from crosscam_workers.ingest.analysis.types import (
    AnalysisStatus,
    FrameResult,
    LivePlan,
    ModelSummary,
    Publish,
    ReplayJob,
)
from crosscam_workers.runtime.models import Models

_CUDA_BATCH_FRAMES, _FRAMES_PER_CORE = 32, 4
_MAX_FRAME_AGE_SECONDS = 10
_PREVIEW_INTERVAL_SECONDS, _PREVIEW_SIDE = 0.39, 640


class LocalAnalyser:
    def __init__(self, site: Site, models: Models) -> None:
        self._site, self.models = site, models
        detector, embedder = models.detector.runner, models.embedder.runner
        self.summary = ModelSummary(
            models.embedder.tag, detector.precision, embedder.precision, models.decode_backend.description
        )
        self._plan, self._plan_lock = LivePlan(), threading.Lock()
        self._multiplexer: FrameMultiplexer | None = None
        self._loop: FrameLoop | None = None
        self._stopwatch, self._cpu_seconds_before = Stopwatch(), 0.0

    def replay(self, job: ReplayJob, publish: Publish, stop: threading.Event) -> None:
        self._reset_counters()
        backend, fps = self.models.decode_backend, self._site.detector.fps
        self._multiplexer = FrameMultiplexer(
            job.readers, fps, time.time, stop, job.seconds, context=DecodeContext(backend, self._stopwatch)
        )
        self._run_frame_loop(self._multiplexer, publish, job.track_offset, lambda: job.rules)

    def serve(self, publish: Publish, stop: threading.Event, reserve_track_offset: Callable[[], int]) -> None:
        track_offset = reserve_track_offset()
        self._reset_counters()
        backend, fps = self.models.decode_backend, self._site.detector.fps
        with self._plan_lock:
            self._multiplexer = FrameMultiplexer(
                [], fps, self._get_time, stop, is_open_ended=True, context=DecodeContext(backend, self._stopwatch)
            )
            self._update_readers(self._multiplexer, LivePlan())
        self._run_frame_loop(self._multiplexer, publish, track_offset, lambda: self._plan.rules)

    def set_plan(self, plan: LivePlan) -> None:
        with self._plan_lock:
            previous_plan, self._plan = self._plan, plan
            if self._multiplexer:
                self._update_readers(self._multiplexer, previous_plan)

    def get_status(self) -> AnalysisStatus:
        if self._multiplexer is None:
            return AnalysisStatus()
        cpu_seconds = time.process_time() - self._cpu_seconds_before
        cameras = {name: self._check_frame_age(name, health) for name, health in self._multiplexer.get_health().items()}
        stalled_seconds = self._loop.get_stalled_seconds() if self._loop else 0
        return AnalysisStatus(
            cameras, self._multiplexer.footage_seconds, cpu_seconds, self._stopwatch.get_totals(), stalled_seconds
        )

    def _check_frame_age(self, name: str, health: CameraHealth) -> CameraHealth:
        """Return `health`, with the state `reconnecting` for a connected stream that yields no frames."""
        settings, _ = self._plan.cameras.get(name, (None, 0))
        age_seconds = self._get_time() - health.last_frame if health.state == "live" and health.last_frame else 0
        if settings and settings.source.is_live and age_seconds > _MAX_FRAME_AGE_SECONDS:
            return dataclasses.replace(health, state="reconnecting", problem=f"no frame for {age_seconds:.0f} s")
        return health

    def _reset_counters(self) -> None:
        self._stopwatch, self._cpu_seconds_before = Stopwatch(), time.process_time()

    def _get_time(self) -> float:
        return time.monotonic() + self._plan.clock_offset

    def _update_readers(self, multiplexer: FrameMultiplexer, previous_plan: LivePlan) -> None:
        for name, camera in previous_plan.cameras.items():
            if self._plan.cameras.get(name) != camera:
                multiplexer.remove_reader(name)
        for name, (settings, start_time) in self._plan.cameras.items():
            if previous_plan.cameras.get(name) != (settings, start_time):
                multiplexer.add_reader(open_camera(settings, self._get_time, start_time))

    def _run_frame_loop(
        self,
        multiplexer: FrameMultiplexer,
        publish: Publish,
        track_offset: int,
        get_rules: Callable[[], tuple[Rule, ...]],
    ) -> None:
        presence_detector, preview_times = PresenceDetector(), dict[str, float]()

        def create_result(frame: Frame, boxes: list[TrackedBox]) -> FrameResult:
            preview, now = None, time.monotonic()
            if (
                frame.camera in self._plan.previewed
                and now - preview_times.get(frame.camera, 0) > _PREVIEW_INTERVAL_SECONDS
            ):
                preview_times[frame.camera], preview = now, _create_preview(frame, boxes)
            presences = presence_detector.process_frame(get_rules(), frame, boxes)
            return FrameResult(frame.camera, frame.number, frame.time, boxes, [], presences, preview)

        device = self.models.device
        batch_size = _CUDA_BATCH_FRAMES if device.kind == "cuda" else device.core_count * _FRAMES_PER_CORE
        self._loop = FrameLoop(self._site, self.models, self._stopwatch, track_offset, create_result)
        with closing(multiplexer):
            self._loop.run(multiplexer, batch_size, publish)


def _create_preview(frame: Frame, boxes: list[TrackedBox]) -> Preview:
    tracks = [(box.track, tuple(box.box.tolist())) for box in boxes if box.time == frame.time]
    image = frame.image.resize(compute_reduced_size(frame.size, _PREVIEW_SIDE, frame.image.pixel_aspect))
    return Preview(frame.camera, frame.time, frame.size, tracks, encode_jpeg(image, _PREVIEW_SIDE))
