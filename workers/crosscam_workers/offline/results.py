"""A run's boxes and events, read back as labelled box tables of bounded size."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from crosscam.archive.run_store import RunStore
from crosscam.common.arrays import Floats
from crosscam.common.mot_rows import IDENTITY, TIME
from crosscam.export.boxes import MAX_FILLED_GAP_SECONDS, build_box_table, label_boxes
from crosscam.export.identities import IdentityHistory
from crosscam.export.smoothing import SMOOTHING_RADIUS_SECONDS, smooth_tracks
from crosscam.linking.confirmation import is_confirmed
from crosscam.messages.types import Event
from crosscam.tracking.tracker import TrackedBox

VisitIntervals = dict[int, dict[str, list[tuple[float, float]]]]
"""For each identity and camera, the first and last capture time of each visit."""
_WINDOW_ROW_COUNT = 20_000
_BOUNDARY_SECONDS = 5e-5
"""Offsets the end of a window from the time of a frame, which rounding could put on either side."""
_MAX_VISIT_GAP_SECONDS = 3.0


class RunResults:
    """Thread-safe."""

    def __init__(self, cameras: Sequence[str]) -> None:
        self.latest_times = dict.fromkeys(cameras, -math.inf)
        """For each camera, the capture time of its latest box."""
        self._store = RunStore()

    def add_boxes(self, camera: str, boxes: list[TrackedBox]) -> None:
        self._store.add_boxes(camera, boxes)
        self.latest_times[camera] = max([self.latest_times.get(camera, -math.inf), *(box.time for box in boxes)])

    def add_events(self, events: Iterable[Event]) -> None:
        self._store.add_events(events)

    def replace_events(self, events: Iterable[Event]) -> None:
        self._store.delete_events()
        self._store.add_events(events)

    def read_event_lines(self, offset: int = 0) -> Iterator[str]:
        """Yield each event after the first `offset` as a line of JSON."""
        return (f"{text}\n" for text in self._store.iterate_event_json(offset))

    def read_windows(
        self, camera: str, delay: float = math.inf, start: float = -math.inf, end: float = math.inf
    ) -> Iterator[Floats]:
        """Yield the labelled boxes in [`start`, `end`) as consecutive tables. See `label_boxes` for `delay`."""
        while start < end:
            limit_time = self._store.find_box_time(camera, start, _WINDOW_ROW_COUNT)
            window_end = end if limit_time is None else min(limit_time + _BOUNDARY_SECONDS, end)
            margin = MAX_FILLED_GAP_SECONDS + SMOOTHING_RADIUS_SECONDS
            boxes = smooth_tracks(self._store.read_boxes(camera, start - margin, window_end + margin))
            if len(boxes):
                tracks = np.unique(boxes[:, IDENTITY]).astype(int).tolist()
                table = label_boxes(
                    camera, boxes, IdentityHistory(self._store.list_track_events(camera, tracks)), delay
                )
                yield table[(table[:, TIME] >= start) & (table[:, TIME] < window_end)]
            start = window_end

    def read_labelled_boxes(self, delay: float = math.inf) -> dict[str, Floats]:
        """Return each camera's complete box table, in memory."""
        return {
            camera: np.vstack([build_box_table([]), *self.read_windows(camera, delay)]) for camera in self.latest_times
        }

    def list_visit_intervals(self) -> VisitIntervals:
        """Return the visits of the confirmed identities."""
        intervals: VisitIntervals = defaultdict(dict)
        for camera in self.latest_times:
            for table in self.read_windows(camera):
                for identity, start, end in _split_visits(table):
                    visits = intervals[identity].setdefault(camera, [])
                    if visits and start - visits[-1][1] <= _MAX_VISIT_GAP_SECONDS:  # it began in the previous window
                        start = visits.pop()[0]
                    visits.append((round(start, 3), round(end, 3)))
        return {
            identity: cameras
            for identity, cameras in sorted(intervals.items())
            if is_confirmed(sum(end - start for visits in cameras.values() for start, end in visits))
        }


def _split_visits(table: Floats) -> Iterator[tuple[int, float, float]]:
    """Yield the identity, start time and end time of each visit in a labelled box table."""
    table = table[np.lexsort((table[:, TIME], table[:, IDENTITY]))]
    is_boundary = (np.diff(table[:, IDENTITY]) != 0) | (np.diff(table[:, TIME]) > _MAX_VISIT_GAP_SECONDS)
    for visit in np.split(table, np.flatnonzero(is_boundary) + 1) if len(table) else ():
        yield int(visit[0, IDENTITY]), float(visit[0, TIME]), float(visit[-1, TIME])
