"""The ingest role, which runs an analyser in real time on its assigned cameras, or on a replay of recordings."""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from crosscam.config.retention import Retention
from crosscam.config.site import Site
from crosscam.redis_store.errors import RedisError
from crosscam.redis_store.work_stream import Work, encode_work, publish_work
from crosscam.tracking.trajectory_batches import TrajectoryBatcher
from crosscam.tracking.updates import TrackUpdater
from crosscam.video.frame import FrameReader
from crosscam_workers.ingest.analysis.types import Analyser, FrameResult, Publish, ReplayJob
from crosscam_workers.ingest.camera_assigner import CameraAssigner
from crosscam_workers.ingest.outbox import Outbox
from crosscam_workers.runtime.heartbeat import WorkerHeartbeat

_MAX_BACKLOG_COUNT = 1000
_RETRY_SECONDS = 0.25


@dataclass
class IngestRole:
    heartbeat: WorkerHeartbeat
    get_site: Callable[[], Site]
    analyser: Analyser
    stop: threading.Event
    on_frames: Publish = lambda results: None
    has_started: bool = False
    was_stopped: bool = False
    """Whether `stop` interrupted a replay."""

    def replay(self, readers: Sequence[FrameReader], on_frames: Publish | None = None) -> None:
        """Analyse `readers` to their end, with backpressure from the matcher. Redis errors are not retried."""
        context, site = self.heartbeat.redis_context, self.get_site()
        updater, batcher, retention_seconds = (
            TrackUpdater(),
            TrajectoryBatcher(),
            Retention.from_site(site).backlog_seconds,
        )

        def send_results(results: list[FrameResult]) -> None:
            self.on_frames(results)
            if on_frames:
                on_frames(results)
            if messages := list(map(encode_work, _iterate_work(results, updater, batcher))):
                backlog_count = publish_work(
                    context.client, context.keys, messages, retention_seconds, context.clock.get_trim_time()
                )
                while backlog_count > _MAX_BACKLOG_COUNT and not self.stop.wait(0.02):
                    backlog_count = context.store.count_work_entries()

        with self.heartbeat:
            self.heartbeat.report_state("active")
            self.has_started = True
            self.analyser.replay(
                ReplayJob(readers, site.rules, context.store.reserve_track_offset()), send_results, self.stop
            )
            publish_work(
                context.client,
                context.keys,
                map(encode_work, updater.flush()),
                retention_seconds,
                context.clock.get_trim_time(),
            )
            self.was_stopped = self.stop.is_set()

    def serve(self, keeps_running: bool = False) -> None:
        """Analyse in real time until `stop` is set or, without `keeps_running`, a site of recordings has ended."""
        heartbeat, updater, batcher = self.heartbeat, TrackUpdater(), TrajectoryBatcher()
        assigner = CameraAssigner(heartbeat, self.get_site, self.analyser)
        outbox = Outbox(heartbeat, Retention.from_site(self.get_site()).backlog_seconds)
        heartbeat.find_stall = lambda: self.analyser.get_status().outage
        heartbeat.periodic_tasks += [
            assigner.rebalance_cameras,
            lambda: self.stop.set() if assigner.has_ended and not keeps_running else None,
        ]

        def send_results(results: list[FrameResult]) -> None:
            self.on_frames(results)
            if work := list(_iterate_work(results, updater, batcher)):
                outbox.put_work(work)
            for preview in filter(None, (result.preview for result in results)):
                outbox.put_preview(preview)

        try:
            with heartbeat, outbox:
                self.has_started = True
                self.analyser.serve(send_results, self.stop, self._wait_for_track_offset)
                outbox.put_work(updater.flush())
        finally:
            assigner.release_cameras()

    def _wait_for_track_offset(self) -> int:
        while True:
            try:
                return self.heartbeat.redis_context.store.reserve_track_offset()
            except RedisError:
                if self.stop.wait(_RETRY_SECONDS):
                    raise


def _iterate_work(results: list[FrameResult], updater: TrackUpdater, batcher: TrajectoryBatcher) -> Iterator[Work]:
    for result in results:
        yield from result.observations
        yield from updater.add_frame(result.camera, result.time, result.boxes, result.observations)
        yield from batcher.add_frame(result.camera, result.time, result.boxes)
        yield from result.presences
