"""A temporary database on disk for a run's boxes and events, so that memory does not grow with the run's length."""

import json
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from crosscam.common.arrays import Floats
from crosscam.errors import CrosscamError
from crosscam.messages.types import Event
from crosscam.tracking.tracker import TrackedBox

_EVENT_KEYS = (
    "id", "kind", "time", "identity", "previous", "camera", "track", "since", "until", "confidence", "by_hand",
)  # fmt: skip
"""The keys of a line of events.jsonl, in order."""
_EVENT_PAGE_SIZE = 20_000
_SCHEMA = """
PRAGMA journal_mode = OFF;
CREATE TABLE boxes (camera TEXT, frame, track, time, x0, y0, x1, y1, PRIMARY KEY (camera, time, track)) WITHOUT ROWID;
CREATE TABLE events (id INTEGER PRIMARY KEY, camera TEXT, track, identity, merged, json TEXT);
CREATE INDEX events_by_track ON events (camera, track);
CREATE INDEX events_by_merged ON events (merged);
"""
_TRACK_EVENTS_QUERY = """
WITH RECURSIVE related (id, identity) AS (
    SELECT id, identity FROM events WHERE camera = ? AND track IN (SELECT value FROM json_each(?))
    UNION SELECT events.id, events.identity FROM related JOIN events ON merged = related.identity
) SELECT json FROM related JOIN events USING (id) ORDER BY id"""


class RunStore:
    """Thread-safe. The database file is unnamed, so it is deleted however the process exits."""

    def __init__(self) -> None:
        self._connection, self._lock = sqlite3.connect("", check_same_thread=False), threading.Lock()
        self._connection.executescript(_SCHEMA)

    def add_boxes(self, camera: str, boxes: Iterable[TrackedBox]) -> None:
        rows = [(camera, box.frame, box.track, box.time, *box.box.tolist()) for box in boxes]
        self._execute("INSERT OR IGNORE INTO boxes VALUES (?, ?, ?, ?, ?, ?, ?, ?)", *rows)

    def find_box_time(self, camera: str, start: float, offset: int) -> float | None:
        """Return the time of the box `offset` rows after the first at or after `start`, or None if there is none."""
        query = "SELECT time FROM boxes WHERE camera = ? AND time >= ? ORDER BY time LIMIT 1 OFFSET ?"
        rows = self._execute(query, (camera, start, offset))
        return rows[0][0] if rows else None

    def read_boxes(self, camera: str, start: float, end: float) -> Floats:
        """Return the unlabelled box table from `start` to `end` inclusive."""
        query = "SELECT frame, track, time, x0, y0, x1, y1 FROM boxes WHERE camera = ? AND time BETWEEN ? AND ?"
        return np.array(self._execute(query, (camera, start, end)), float).reshape(-1, 7)

    def read_path(self, camera: str, track: int, start: float, end: float) -> Floats:
        """Return the frame number and corners of each box of `track` from `start` to `end` inclusive."""
        query = """SELECT frame, x0, y0, x1, y1 FROM boxes
            WHERE camera = ? AND track = ? AND time BETWEEN ? AND ? ORDER BY frame"""
        return np.array(self._execute(query, (camera, track, start, end)), float).reshape(-1, 5)

    def add_events(self, events: Iterable[Event]) -> None:
        self._execute("INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?)", *map(_build_event_row, events))

    def delete_events(self) -> None:
        self._execute("DELETE FROM events", ())

    def iterate_event_json(self, offset: int) -> Iterator[str]:
        """Yield the JSON of each event after the first `offset`, in order."""
        query = "SELECT json FROM events WHERE id > ? ORDER BY id LIMIT ?"
        while page := self._execute(query, (offset, _EVENT_PAGE_SIZE)):
            yield from (text for (text,) in page)
            offset += len(page)

    def list_track_events(self, camera: str, tracks: Sequence[int]) -> list[Event]:
        """Return the events of `tracks`, and every merge that their identities go through, in order."""
        rows = self._execute(_TRACK_EVENTS_QUERY, (camera, json.dumps(tracks)))
        return [Event(**json.loads(text)) for (text,) in rows]

    def _execute(self, statement: str, *parameter_rows: Sequence[object]) -> list[Any]:
        """Run `statement` once per row of parameters, and return all selected rows."""
        try:
            with self._lock:
                return [row for parameters in parameter_rows for row in self._connection.execute(statement, parameters)]
        except sqlite3.OperationalError as error:
            raise CrosscamError(f"cannot store the run's results in a temporary file (see TMPDIR): {error}") from None


def _build_event_row(event: Event) -> tuple[object, ...]:
    merged_identity = event.previous if event.kind == "merge" else None
    text = json.dumps({key: getattr(event, key) for key in _EVENT_KEYS})
    return event.camera, event.track, event.identity, merged_identity, text
