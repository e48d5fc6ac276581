"""Terminal output of a run: progress, live events and the table of identities."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from crosscam.messages.types import Event
from crosscam.video.frame import FrameReader
from crosscam_workers.cli.output import create_progress_bar, print_table, stderr_console
from crosscam_workers.cli.times import format_time
from crosscam_workers.ingest.analysis.types import FrameResult
from crosscam_workers.offline.results import RunResults, VisitIntervals

log = logging.getLogger("crosscam.run")
_LOG_INTERVAL_SECONDS = 5
_MAX_PRINTED_IDENTITIES, _MAX_PRINTED_VISITS = 40, 4


class RunDisplay:
    """Shows progress through recordings, or the events of live cameras, and adds boxes and events to `results`."""

    def __init__(self, readers: Sequence[FrameReader], results: RunResults | None, show_events: bool) -> None:
        self._results, self._show_events = results, show_events
        durations = [reader.duration_seconds or 0 for reader in readers]
        self._total_seconds = sum(durations) if all(durations) else None
        self._last_frame_times: dict[str, float] = {}
        self._processed_seconds, self._last_log_time = 0.0, time.monotonic()
        self._progress_bar = create_progress_bar()
        self._task = self._progress_bar.add_task("Tracking", total=self._total_seconds, visible=not show_events)

    def __enter__(self) -> "RunDisplay":
        if self._show_events:
            log.info("Tracking. Press Ctrl-C to stop.")
        self._progress_bar.start()
        return self

    def __exit__(self, *exception_info: object) -> None:
        self._progress_bar.stop()

    def on_frames(self, frames: list[FrameResult]) -> None:
        for frame in frames:
            if self._results:
                self._results.add_boxes(frame.camera, frame.boxes)
            self._processed_seconds += frame.time - self._last_frame_times.get(frame.camera, frame.time)
            self._last_frame_times[frame.camera] = frame.time
        self._progress_bar.update(self._task, completed=self._processed_seconds)
        if (
            self._progress_bar.disable
            and not self._show_events
            and time.monotonic() - self._last_log_time > _LOG_INTERVAL_SECONDS
        ):
            self._last_log_time = time.monotonic()
            total_text = f" of {self._total_seconds:.0f} s" if self._total_seconds else ""
            log.info(f"Processed {self._processed_seconds:.0f} s{total_text}")

    def on_events(self, events: list[Event]) -> None:
        if self._results:
            self._results.add_events(events)
        if not (self._show_events and stderr_console.is_terminal):
            return  # a log file would keep events beyond the retention period
        for event in events:
            previous_text = f", was {event.previous}" if event.previous else ""
            camera_text = f" in {event.camera}" if event.camera else ""
            log.info(f"{format_time(event.time)} {event.kind}: person {event.identity}{previous_text}{camera_text}")

    @contextmanager
    def show_render_progress(self) -> Iterator[Callable[[float], None]]:
        with create_progress_bar() as progress_bar:
            if progress_bar.disable:
                log.info("Rendering")
            task = progress_bar.add_task("Rendering", total=self._total_seconds)
            yield lambda seconds: progress_bar.advance(task, seconds)


def print_identity_intervals(visit_intervals: VisitIntervals) -> None:
    rows = []
    for identity, cameras in list(visit_intervals.items())[:_MAX_PRINTED_IDENTITIES]:
        for index, (camera, visits) in enumerate(sorted(cameras.items(), key=lambda item: item[1])):
            times = ", ".join(f"{format_time(start)}–{format_time(end)}" for start, end in visits[:_MAX_PRINTED_VISITS])
            rows.append(
                ("" if index else identity, camera, times + (", …" if len(visits) > _MAX_PRINTED_VISITS else ""))
            )
    if len(visit_intervals) > _MAX_PRINTED_IDENTITIES:
        rows.append(("…", f"{len(visit_intervals) - _MAX_PRINTED_IDENTITIES} more people", ""))
    if rows:
        print_table(("Person", "Camera", "Seen"), rows)
