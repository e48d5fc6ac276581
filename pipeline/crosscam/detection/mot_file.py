"""A detector that reads its boxes from MOTChallenge detections files."""

import logging
import math
import threading
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from scipy.special import expit

from crosscam.common.arrays import DeviceArray, Floats, ImageArray
from crosscam.common.mot_rows import BOX, FRAME, read_mot_rows
from crosscam.config.site import DetectorSettings
from crosscam.detection.detections import Detections
from crosscam.detection.detector import Detector
from crosscam.detection.external import select_trackable
from crosscam.detection.roi_planner import DetectionPlan
from crosscam.errors import CrosscamError
from crosscam.inference.runner import Size
from crosscam.video.frame import Frame

log = logging.getLogger(__name__)
_SCORE = BOX.stop


class MotFileDetector(Detector):
    def __init__(self, path: Path, settings: DetectorSettings) -> None:
        """Read from `path`: the file of a single camera, or a directory with one file for each camera."""
        if not path.exists():
            raise CrosscamError(f"the detections file {path} does not exist")
        super().__init__(_UnavailableRunner(path), settings)
        self._path, self._lock = path, threading.Lock()
        self._tables: dict[str, Floats] = {}

    def warm_up(self, frame_sizes: Iterable[Size]) -> None:
        """Do nothing: there is no network to compile."""

    def check_cameras(self, cameras: Iterable[str]) -> None:
        for camera in cameras:
            self._get_table(camera)

    def detect_frames(self, frames: Sequence[Frame], plans: Sequence[DetectionPlan]) -> list[Detections]:
        return [self._get_detections(frame) for frame in frames]

    def _get_detections(self, frame: Frame) -> Detections:
        table = self._get_table(frame.camera)
        rows = table[slice(*np.searchsorted(table[:, FRAME], [frame.number, frame.number + 1]))]
        return select_trackable(Detections(rows[:, BOX], rows[:, _SCORE]), frame.size, self._settings.min_score)[0]

    def _get_table(self, camera: str) -> Floats:
        with self._lock:
            if camera not in self._tables:
                self._tables[camera] = _read_table(self._find_file(camera))
            return self._tables[camera]

    def _find_file(self, camera: str) -> Path:
        if self._path.is_dir():
            names = f"{camera}.txt", f"{camera}/det/det.txt"
            if not (path := next((self._path / name for name in names if (self._path / name).is_file()), None)):
                raise CrosscamError(f"{self._path} has no detections for '{camera}': expected {' or '.join(names)}")
            return path
        if self._tables:
            raise CrosscamError(
                f"{self._path} contains the detections of one camera, but there are '{next(iter(self._tables))}' and "
                f"'{camera}': name a directory with a <camera>.txt file for each"
            )
        return self._path


def _read_table(path: Path) -> Floats:
    """Return the rows sorted by frame, with scores in [0, 1]. Column-major order keeps `searchsorted` fast."""
    table = read_mot_rows(path, _parse_score)
    scores = table[:, _SCORE]
    if np.isin(scores, (-1, 1)).all():  # -1 marks an unused column
        scores[:] = 1
    elif scores.min() < 0 or scores.max() > 1:
        log.info("%s has scores outside 0 to 1; they are mapped through the logistic function", path)
        scores[:] = expit(scores)
    return np.asfortranarray(table[np.argsort(table[:, FRAME], kind="stable")])


def _parse_score(fields: list[str]) -> float:
    """Return the seventh field, or -1 for a row of six fields."""
    if not math.isfinite(score := float(fields[6]) if len(fields) > 6 else -1):
        raise CrosscamError(f"expected a finite score in column 7; got {fields[6]}")
    return score


class _UnavailableRunner:
    precision = "read from file"
    is_compiling = False

    def __init__(self, path: Path) -> None:
        self._path = path

    def __call__(self, images: Sequence[ImageArray], size: Size, canvas: Size | None = None) -> list[DeviceArray]:
        raise CrosscamError(
            f"the detector {self._path} contains boxes only for its cameras' frames, and cannot find people in other "
            f"images: use a detector model, or give the person's box"
        )
