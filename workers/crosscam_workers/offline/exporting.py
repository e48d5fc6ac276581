"""Writing a run's export: completely at its end, and incrementally in a live run, so that it survives SIGKILL."""

import fcntl
import itertools
import json
import logging
import math
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from crosscam.common.files import create_private_directory, lock_path, write_atomically
from crosscam.errors import CrosscamError
from crosscam.export.mot import format_mot
from crosscam_workers.offline.results import RunResults

log = logging.getLogger("crosscam.run")
_IDENTITY_DELAYS = {".": math.inf, "live": 2.0}
"""For each subdirectory, the seconds after its capture at which a box takes its identity."""
_EVENTS_FILE, _SUMMARY_FILE = "events.jsonl", "summary.json"
_APPEND_INTERVAL_SECONDS = 1.0
_APPEND_DELAY_SECONDS = 4.0
"""The delay before a box is appended, which allows for its identity and for the end of an interpolated gap."""


def write_export(directory: Path, results: RunResults, summary: Mapping[str, object]) -> None:
    for subdirectory, delay in _IDENTITY_DELAYS.items():
        for camera in results.latest_times:
            tables = results.read_windows(camera, delay)
            _replace_file(directory / subdirectory / f"{camera}.txt", map(format_mot, tables))
    _replace_file(directory / _EVENTS_FILE, results.read_event_lines())
    _replace_file(directory / _SUMMARY_FILE, [json.dumps(summary, indent=2), "\n"])


@contextmanager
def lock_export_directory(directory: Path, is_live: bool = False) -> Iterator[None]:
    """Lock `directory` against other runs, and move its export into `previous-N`, or `interrupted-N` if killed.

    Only a run of recordings replaces an export, and only one of recordings, which can be produced again.

    The lock is on the subdirectory `live`, since `directory` may be the data directory, which is locked separately.
    """
    with ExitStack() as stack:
        try:
            stack.enter_context(lock_path(directory / "live", fcntl.LOCK_EX | fcntl.LOCK_NB))
        except BlockingIOError:
            raise CrosscamError(f"another run is writing its export to {directory}") from None
        _preserve_export(directory, is_live)
        yield


@contextmanager
def append_export(directory: Path, results: RunResults) -> Iterator[None]:
    """Append new boxes and events to the export once per second during the block."""
    appender, stop = _ExportAppender(directory, results), threading.Event()

    def append_until_stopped() -> None:
        last_error = None
        while not stop.wait(_APPEND_INTERVAL_SECONDS):
            try:
                appender.append_new_results()
                last_error = None
            except (OSError, CrosscamError) as error:
                if str(error) != last_error:
                    log.warning("Cannot append to the export: %s; retrying", error)
                last_error = str(error)

    thread = threading.Thread(target=append_until_stopped, name="export")
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


class _ExportAppender:
    def __init__(self, directory: Path, results: RunResults) -> None:
        self._directory, self._results = directory, results
        self._event_count = 0
        self._written_until: dict[Path, float] = {}
        self._latest_boxes: dict[str, tuple[float, float]] = {}
        """For each camera, the capture time of its latest box, and the `time.monotonic` at which that changed."""

    def append_new_results(self) -> None:
        now, latest_times = time.monotonic(), dict(self._results.latest_times)
        if latest_times.keys() != self._latest_boxes.keys():
            summary = {"complete": False, "unfinished_cameras": list(latest_times)}
            _replace_file(self._directory / _SUMMARY_FILE, [json.dumps(summary), "\n"])
        lines = list(self._results.read_event_lines(self._event_count))
        _append_file(self._directory / _EVENTS_FILE, lines, is_first=not self._event_count)
        self._event_count += len(lines)
        for camera, latest_time in latest_times.items():
            if camera not in self._latest_boxes or self._latest_boxes[camera][0] != latest_time:
                self._latest_boxes[camera] = latest_time, now
            self._append_boxes(camera, latest_time + now - self._latest_boxes[camera][1] - _APPEND_DELAY_SECONDS)

    def _append_boxes(self, camera: str, end: float) -> None:
        for subdirectory, delay in _IDENTITY_DELAYS.items():
            path = self._directory / subdirectory / f"{camera}.txt"
            start = self._written_until.get(path, -math.inf)
            tables = self._results.read_windows(camera, delay, start, end)
            _append_file(path, map(format_mot, tables), is_first=path not in self._written_until)
            self._written_until[path] = max(start, end)


def _replace_file(path: Path, parts: Iterable[str]) -> None:
    with write_atomically(path) as temporary_path, temporary_path.open("w") as file:
        file.writelines(parts)


def _append_file(path: Path, parts: Iterable[str], is_first: bool) -> None:
    """Append `parts`, after truncating the file if `is_first`. A failed write leaves no partial line."""
    content = "".join(parts).encode()
    if content or is_first:
        with path.open("wb" if is_first else "ab", buffering=0) as file:
            size = file.tell()
            if file.write(content) != len(content):
                file.truncate(size)
                raise CrosscamError(f"the disk of {path} is full")


def _preserve_export(directory: Path, is_live: bool) -> None:
    try:
        summary = json.loads((directory / _SUMMARY_FILE).read_text())
    except (FileNotFoundError, ValueError):
        summary = {}
    is_killed = "unfinished_cameras" in summary
    if not (is_live or is_killed or summary.get("live")):
        return
    cameras = {path.stem for path in (directory / "live").glob("*.txt")} | set(summary.get("unfinished_cameras", ()))
    names = [f"{subdirectory}/{camera}.txt" for subdirectory in _IDENTITY_DELAYS for camera in cameras]
    # The summary is moved last, so that the next run resumes an interrupted move.
    if not (names := [name for name in (*names, _EVENTS_FILE, _SUMMARY_FILE) if (directory / name).exists()]):
        return
    targets = (directory / f"{'interrupted' if is_killed else 'previous'}-{number}" for number in itertools.count(1))
    target = create_private_directory(next(target for target in targets if not target.exists()))
    create_private_directory(target / "live")
    for name in names:
        (directory / name).rename(target / name)
    log.info("Moved the export of the %s run to %s", "killed" if is_killed else "previous", target)
