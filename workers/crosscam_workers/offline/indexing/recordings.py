"""Indexing recordings concurrently. People are linked within each recording, and archived at intervals."""

import dataclasses
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import NamedTuple

from crosscam.archive.indexed_files import FULLY_INDEXED
from crosscam.config.site import CameraSettings, Site
from crosscam.linking.camera_calibration import CameraCalibration
from crosscam.linking.matcher import Matcher, MatcherModels
from crosscam.linking.scheduler import ReclusteringScheduler
from crosscam.messages.types import Event, Observation, TrackUpdate
from crosscam.tracking.trajectory_batches import TrajectoryBatcher
from crosscam.tracking.updates import TrackUpdater
from crosscam.video.recording import VideoFileReader
from crosscam_workers.ingest.analysis.types import Analyser, FrameResult, ReplayJob
from crosscam_workers.offline.indexing.index_writer import IndexedFile
from crosscam_workers.runtime.lazy_models import LazyModels

_WRITE_INTERVAL_SECONDS = 10


class Recording(NamedTuple):
    file: IndexedFile
    camera: str
    start: float
    reader: VideoFileReader
    """Its name is the file's key, since several files may belong to one camera."""


def open_recording(file: IndexedFile, camera: CameraSettings, start: float) -> Recording:
    """Open the file after the part that an interrupted attempt has already indexed."""
    skip_seconds = file.indexed_seconds + 1e-3 if file.indexed_seconds else 0
    reader = VideoFileReader(camera.model_copy(update={"name": file.key}), start, skip_seconds)
    return Recording(file, camera.label, start, reader)


class _RecordingLinker:
    def __init__(self, recording: Recording, site: Site, models: LazyModels, executor: Executor) -> None:
        self._recording = recording
        calibration = CameraCalibration.load(site.calibration, models.tag) if site.calibration else None
        self._matcher = Matcher(site, MatcherModels.from_site(site, models.patch_model), calibration)
        self._scheduler = ReclusteringScheduler(self._matcher, executor, replay=True)
        self._observations, self._events = list[Observation](), list[Event]()
        self._updater, self._track_updates = TrackUpdater(), list[TrackUpdate]()
        self._batcher = TrajectoryBatcher()

    def add_frame(self, result: FrameResult) -> None:
        for observation in result.observations:
            self._add_observation(observation)
        self._recording.file.add_boxes(result.boxes)
        camera = self._recording.camera
        self._track_updates += self._updater.add_frame(camera, result.time, result.boxes, result.observations)
        for batch in self._batcher.add_frame(camera, result.time, result.boxes):
            self._events += self._scheduler.add_message(batch)

    def _add_observation(self, observation: Observation) -> None:
        pending, time = self._observations, observation.time
        if pending and pending[-1].time < time and time - pending[0].time > _WRITE_INTERVAL_SECONDS:
            self._write_changes(pending[-1].time - self._recording.start)
        observation = dataclasses.replace(observation, camera=self._recording.camera)
        self._events += self._scheduler.add_message(observation)
        self._observations.append(observation)

    def finish(self) -> None:
        self._events += self._scheduler.finish()
        self._track_updates += self._updater.flush()
        self._write_changes(FULLY_INDEXED)

    def _write_changes(self, indexed_seconds: float) -> None:
        records = [tracklet.to_record(level) for tracklet, level in self._matcher.gallery.take_changes().items()]
        self._recording.file.write_tracklets(
            records, self._observations, self._events, indexed_seconds, self._track_updates
        )
        self._observations, self._events, self._track_updates = [], [], []


def index_recordings(
    recordings: Sequence[Recording],
    site: Site,
    models: LazyModels,
    analyser: Analyser,
    report_progress: Callable[[float], None],
) -> list[str]:
    """Return an error message for each recording that was not read to its end. Progress is in fractions of a file."""
    recordings_by_name = {recording.reader.name: recording for recording in recordings}
    latest_times = {name: recording.start for name, recording in recordings_by_name.items()}
    with ThreadPoolExecutor(1) as executor:
        linkers = {
            name: _RecordingLinker(recording, site, models, executor) for name, recording in recordings_by_name.items()
        }

        def link_results(results: list[FrameResult]) -> None:
            for result in results:
                linkers[result.camera].add_frame(result)
                report_progress(
                    (result.time - latest_times[result.camera])
                    / (recordings_by_name[result.camera].reader.duration_seconds or 1e9)
                )
                latest_times[result.camera] = result.time

        unfinished_files = {name: recording.file for name, recording in recordings_by_name.items()}
        try:
            analyser.replay(ReplayJob([recording.reader for recording in recordings]), link_results, threading.Event())
            failures = analyser.get_status().failures
            for name, linker in linkers.items():
                if name not in failures:
                    linker.finish()
                    del unfinished_files[name]
        finally:
            for file in unfinished_files.values():
                file.abandon_analysis()
    return [error.replace(name, str(recordings_by_name[name].reader.source)) for name, error in failures.items()]
