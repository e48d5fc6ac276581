"""Every tracked box, kept in memory until its final identity is known."""

from array import array
from collections.abc import Iterable
from typing import TypedDict

import numpy as np
from numpy.typing import NDArray

from crosscam.common.arrays import Booleans, Floats, Integers
from crosscam.common.mot_rows import BOX, FRAME, IDENTITY, TIME
from crosscam.export.boxes import build_box_table, label_boxes
from crosscam.export.identities import IdentityHistory
from crosscam.export.smoothing import smooth_tracks
from crosscam.messages.types import Event
from crosscam.tracking.tracker import TrackedBox

_SCORE, _COLUMN_COUNT = 7, 8
"""A stored row is a row of a box table, followed by the score."""


class TrackTable(TypedDict):
    """Columns of equal length, sorted by camera, frame and identity. `pandas.DataFrame` takes it as it is."""

    camera: NDArray[np.object_]
    frame: Integers
    timestamp: Floats
    identity: Integers
    track_id: Integers
    left: Floats
    top: Floats
    right: Floats
    bottom: Floats
    score: Floats
    interpolated: Booleans


class BoxHistory:
    """The tracked boxes of one camera, at 64 bytes each."""

    def __init__(self) -> None:
        self._values = array("d")

    def append(self, boxes: list[TrackedBox]) -> None:
        self._values.frombytes(np.column_stack([build_box_table(boxes), [box.score for box in boxes]]).tobytes())

    def get_rows(self) -> Floats:
        return np.array(self._values).reshape(-1, _COLUMN_COUNT)


def build_table(histories: dict[str, BoxHistory], events: Iterable[Event]) -> TrackTable:
    identities = IdentityHistory(events)
    tables = {
        camera: _label_rows(camera, smooth_tracks(histories[camera].get_rows()), identities)
        for camera in sorted(histories)
    }
    table = np.vstack([np.zeros((0, _COLUMN_COUNT + 2)), *tables.values()])
    left, top, right, bottom = table[:, BOX].T
    return TrackTable(
        camera=np.repeat(np.array(list(tables), object), [len(rows) for rows in tables.values()]),
        frame=table[:, FRAME].astype(int),
        timestamp=table[:, TIME],
        identity=table[:, IDENTITY].astype(int),
        track_id=table[:, -2].astype(int),
        left=left,
        top=top,
        right=right,
        bottom=bottom,
        score=table[:, _SCORE],
        interpolated=table[:, -1].astype(bool),
    )


def _label_rows(camera: str, rows: Floats, identities: IdentityHistory) -> Floats:
    """Return the rows of the export, each followed by its track id and by whether it is interpolated.

    An interpolated row belongs to the track of its identity's previous row.
    """
    table = label_boxes(camera, np.column_stack([rows, np.arange(len(rows))]), identities)
    sources = rows[table[:, -1].astype(int)]  # the index is exact in a row that is not interpolated
    is_interpolated = (sources[:, FRAME] != table[:, FRAME]) | (sources[:, BOX] != table[:, BOX]).any(1)
    order = np.lexsort((table[:, FRAME], table[:, IDENTITY]))
    previous = np.maximum.accumulate(np.where(is_interpolated[order], 0, np.arange(len(table))))
    table[order, -1] = sources[order[previous], IDENTITY]
    return np.column_stack([table, is_interpolated])
