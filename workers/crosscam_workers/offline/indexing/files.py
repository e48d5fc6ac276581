"""Adding files to the archive, each with its camera's name, settings and start time."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path

from crosscam.archive.indexed_files import FULLY_INDEXED
from crosscam.config.site import CameraSettings, Site
from crosscam.config.source import Source, convert_to_camera_name
from crosscam.config.yaml_file import validate_settings
from crosscam.errors import CrosscamError
from crosscam_workers.ingest.analysis.startup import get_shared_models
from crosscam_workers.ingest.analysis.types import Analyser
from crosscam_workers.offline.indexing.discovery import InputFile
from crosscam_workers.offline.indexing.index_writer import IndexedFile, IndexWriter
from crosscam_workers.offline.indexing.recordings import Recording, index_recordings, open_recording
from crosscam_workers.offline.indexing.stills import index_still

log = logging.getLogger("crosscam.index")


def find_camera(site: Site, input_file: InputFile, name: str | None) -> CameraSettings:
    """Return the settings of the camera called `name`, or without a name, of the camera whose source is the file.

    If there is neither, the name defaults to a recording's stem or an image's directory, which may also match a camera.
    """
    path = input_file.path.absolute()
    source_path = (path.parent if input_file.frame else path).resolve()
    source_cameras = [
        camera
        for camera in site.cameras
        if not camera.source.is_live and Path(camera.source.address).resolve() == source_path
    ]
    name = name or next((camera.label for camera in source_cameras), None)
    name = name or convert_to_camera_name((path.parent.name or "pictures") if input_file.frame else path.stem)
    camera = next((camera for camera in site.cameras if camera.label == name), None)
    camera = camera or validate_settings({"source": "-", "name": name}, CameraSettings, "--camera")
    start = camera.start if camera in source_cameras else None  # `start` applies only to the camera's own source
    return camera.model_copy(update={"name": name, "source": Source("file", str(input_file.path)), "start": start})


class FileIndexer:
    """Adds files to the archive. An unreadable file is logged and skipped."""

    def __init__(
        self, writer: IndexWriter, site: Site, analyser: Analyser, report_progress: Callable[[float], None]
    ) -> None:
        """`report_progress` receives each increment of progress, in files."""
        self._writer, self._site, self._analyser, self._report_progress = writer, site, analyser, report_progress
        self._models = get_shared_models(site, analyser)
        self._pending_recordings: dict[str, Recording] = {}
        self.counts = {"files_added": 0, "files_known": 0, "files_failed": 0}

    def index_files(
        self, input_files: Sequence[InputFile], camera_name: str | None, start: float | None, concurrent_recordings: int
    ) -> None:
        for input_file in input_files:
            settings = find_camera(self._site, input_file, camera_name)
            try:
                self._add_file(input_file, settings, start)
            except (CrosscamError, OSError) as error:
                self._skip_file(str(error))
            if len(self._pending_recordings) == concurrent_recordings:
                self._index_pending_recordings()
        if self._pending_recordings:
            self._index_pending_recordings()

    def _add_file(self, input_file: InputFile, camera: CameraSettings, start: float | None) -> None:
        if input_file.problem:
            raise CrosscamError(input_file.problem)
        if start is None and camera.start:
            start = camera.start.timestamp()
        file = IndexedFile(self._writer, input_file.path)
        if file.indexed_seconds == FULLY_INDEXED or file.key in self._pending_recordings:
            self.counts["files_known"] += 1
        elif frame := input_file.frame:
            time = input_file.path.stat().st_mtime if start is None else start + (frame - 1) / camera.folder_fps
            index_still(file, input_file.path, camera, frame, time + camera.clock_offset, self._site, self._models)
            self.counts["files_added"] += 1
        else:
            self._pending_recordings[file.key] = open_recording(file, camera, (start or 0) + camera.clock_offset)
            return
        self._report_progress(1)

    def _index_pending_recordings(self) -> None:
        recordings, self._pending_recordings = list(self._pending_recordings.values()), {}
        errors = index_recordings(recordings, self._site, self._models, self._analyser, self._report_progress)
        self.counts["files_added"] += len(recordings) - len(errors)
        for error in errors:
            self._skip_file(error)

    def _skip_file(self, error: str) -> None:
        log.warning("Skipped: %s", error)
        self.counts["files_failed"] += 1
        self._report_progress(1)
