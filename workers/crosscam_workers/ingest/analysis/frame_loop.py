"""The frame loop: frames in, tracked boxes and observations out."""

import time
from collections import defaultdict, deque
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor

from crosscam.common.timing import Stopwatch
from crosscam.config.site import Site
from crosscam.embedding.crop_sampler import Crop, CropSampler
from crosscam.embedding.observation_builder import build_observations
from crosscam.errors import CrosscamError
from crosscam.tracking.camera_tracker import CameraTracker, track_frames
from crosscam.tracking.tracker import TrackedBox
from crosscam.video.frame import Frame
from crosscam.video.multiplexer import FrameMultiplexer
from crosscam_workers.ingest.analysis.types import FrameResult, Publish
from crosscam_workers.runtime.models import Models

_MAX_PENDING_BATCHES = 2
_Batch = list[tuple[FrameResult, list[Crop]]]


def create_box_result(frame: Frame, boxes: list[TrackedBox]) -> FrameResult:
    return FrameResult(frame.camera, frame.number, frame.time, boxes)


class FrameLoop:
    """A camera's tracker is kept after its removal from the multiplexer, so that its track numbers never repeat."""

    def __init__(
        self,
        site: Site,
        models: Models,
        stopwatch: Stopwatch,
        track_offset: int = 0,
        create_result: Callable[[Frame, list[TrackedBox]], FrameResult] = create_box_result,
    ) -> None:
        """Create a loop. `create_result` runs while a frame's pixels are available; observations are added later."""
        self._models, self._stopwatch, self._create_result = models, stopwatch, create_result
        self._trackers: dict[str, CameraTracker] = defaultdict(
            lambda: CameraTracker(site.detector, site.tracker, track_offset)
        )
        self._samplers: dict[str, CropSampler] = defaultdict(lambda: CropSampler(site.crops))
        self._batch_read_times: deque[float] = deque()
        """The time at which each unpublished batch was read from the multiplexer."""
        self._last_compile_time = 0.0

    def get_stalled_seconds(self) -> float:
        """Return how long a batch has been in the loop without any stage finishing. Compilation is excluded."""
        now, finished_at = time.perf_counter(), self._stopwatch.finished_at
        if self._models.detector.runner.is_compiling:
            self._last_compile_time = now
        oldest_batch_time = next(iter(self._batch_read_times.copy()), now)
        stage_times = (finished_at.get(stage, 0) for stage in ("detect", "embed", "publish"))
        return now - max(oldest_batch_time, self._last_compile_time, *stage_times)

    def run(self, multiplexer: FrameMultiplexer, batch_size: int, publish: Publish) -> None:
        """Run until `multiplexer` ends. One batch is embedded and published while the next is detected."""
        pending: deque[Future[None]] = deque()
        with ThreadPoolExecutor(1, "crops") as crop_worker, ThreadPoolExecutor(batch_size, "tracking") as pool:
            while frames := multiplexer.read_batch(batch_size):
                self._batch_read_times.append(time.perf_counter())
                pending.append(
                    crop_worker.submit(self._embed_and_publish, self._track_batch(multiplexer, frames, pool), publish)
                )
                del frames  # frees their pixels before blocking on the next batch
                while pending and (pending[0].done() or len(pending) > _MAX_PENDING_BATCHES):
                    pending.popleft().result()
            for batch in pending:
                batch.result()

    def _track_batch(self, multiplexer: FrameMultiplexer, frames: list[Frame], pool: Executor) -> _Batch:
        results = {}

        def sample_crops(index: int, boxes: list[TrackedBox]) -> None:
            frame = frames[index]
            with self._stopwatch("crop"):
                results[index] = (
                    self._create_result(frame, boxes),
                    self._samplers[frame.camera].sample_crops(frame, boxes),
                )

        def report_error(index: int, error: Exception) -> None:
            if isinstance(error, CrosscamError | MemoryError) or "CUDA" in str(error):  # these affect every camera
                raise error
            multiplexer.report_error(frames[index].camera, error)

        track_frames(frames, self._trackers, self._models.detector, pool, self._stopwatch, sample_crops, report_error)
        return [results[index] for index in sorted(results)]

    def _embed_and_publish(self, batch: _Batch, publish: Publish) -> None:
        if all_crops := [crop for _, crops in batch for crop in crops]:
            with self._stopwatch("embed", len(all_crops)):
                observations = iter(build_observations(all_crops, self._models.embedder, self._models.patch_model))
            for result, crops in batch:
                result.observations.extend(next(observations) for _ in crops)
        with self._stopwatch("publish", len(all_crops)):
            publish([result for result, _ in batch])
        self._batch_read_times.popleft()
