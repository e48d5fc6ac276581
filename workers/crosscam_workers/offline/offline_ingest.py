"""Ingest without Redis: a site's observations and boxes, collected for linking afterwards."""

import threading
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass

from crosscam.config.site import Site
from crosscam.errors import CrosscamError
from crosscam.messages.codec import decode, encode_message
from crosscam.messages.types import Observation, TrajectoryBatch
from crosscam.tracking.trajectory_batches import TrajectoryBatcher
from crosscam.video.cameras import open_cameras
from crosscam.video.frame import FrameReader
from crosscam.video.multiplexer import FrameMultiplexer
from crosscam_workers.ingest.analysis.local import LocalAnalyser
from crosscam_workers.ingest.analysis.types import Analyser, AnalysisStatus, FrameResult, LivePlan, Publish, ReplayJob
from crosscam_workers.offline.results import RunResults
from crosscam_workers.runtime.models import Models


@dataclass(frozen=True)
class OfflineIngestResult:
    messages: list[Observation | TrajectoryBatch]
    """After a round trip through the message codec, as the matcher would receive them from Redis."""
    results: RunResults

    @property
    def observations(self) -> list[Observation]:
        return [message for message in self.messages if isinstance(message, Observation)]


def open_multiplexer(site: Site, fps: float, seconds: float) -> closing[FrameMultiplexer]:
    readers = open_cameras(site.cameras, time.time)
    return closing(FrameMultiplexer(readers, fps, time.time, _create_stop_event(readers, seconds), seconds))


def analyse_first_seconds(
    analyser: Analyser, site: Site, readers: Sequence[FrameReader], seconds: float, publish: Publish
) -> AnalysisStatus:
    stop = _create_stop_event(readers, seconds)
    if any(reader.is_live for reader in readers):
        now = time.time()
        analyser.set_plan(LivePlan({camera.label: (camera, now) for camera in site.cameras}, now - time.monotonic()))
        analyser.serve(publish, stop, lambda: 0)
    else:
        analyser.replay(ReplayJob(readers, seconds=seconds), publish, stop)
    status = analyser.get_status()
    for cause in status.failures.values():
        raise CrosscamError(cause)
    return status


def _create_stop_event(readers: Sequence[FrameReader], seconds: float) -> threading.Event:
    stop = threading.Event()
    if any(reader.is_live for reader in readers):  # an unreachable camera would never deliver `seconds` of footage
        timer = threading.Timer(seconds, stop.set)
        timer.daemon = True
        timer.start()
    return stop


def ingest_offline(site: Site, models: Models, seconds: float = float("inf")) -> OfflineIngestResult:
    """Analyse the first `seconds` of each camera."""
    ingest_result = OfflineIngestResult([], RunResults([camera.label for camera in site.cameras]))
    batcher = TrajectoryBatcher()

    def collect_results(results: list[FrameResult]) -> None:
        for result in results:
            ingest_result.results.add_boxes(result.camera, result.boxes)
            ingest_result.messages.extend(
                decode(encode_message(observation), Observation) for observation in result.observations
            )
            ingest_result.messages.extend(batcher.add_frame(result.camera, result.time, result.boxes))

    analyse_first_seconds(
        LocalAnalyser(site, models), site, open_cameras(site.cameras, time.time), seconds, collect_results
    )
    return ingest_result
