"""Box tables: a camera's tracked boxes, labelled with identities and interpolated to every frame."""

import numpy as np

from crosscam.common.arrays import Floats
from crosscam.common.mot_rows import BOX, FRAME, IDENTITY, TIME
from crosscam.export.identities import UNKNOWN_IDENTITY, IdentityHistory
from crosscam.tracking.tracker import TrackedBox

MAX_FILLED_GAP_SECONDS = 2.0
_MAX_SPEED_HEIGHTS_PER_SECOND = 2.0


def build_box_table(boxes: list[TrackedBox]) -> Floats:
    """Return an unlabelled box table, whose identity column holds the track."""
    return np.array([[box.frame, box.track, box.time, *box.box] for box in boxes]).reshape(-1, 7)


def label_boxes(camera: str, tracked: Floats, history: IdentityHistory, delay: float = np.inf) -> Floats:
    """Return the box table `tracked` with identities in place of tracks, sorted by frame.

    Each box has the identity known `delay` seconds after it. Skipped frames and short gaps are interpolated linearly.
    """
    tracks = _group_by_identity(tracked)
    for rows in tracks:
        rows[:, IDENTITY] = history.identities(camera, int(rows[0, IDENTITY]), rows[:, TIME], delay)
    people = _group_by_identity(np.vstack([tracked[:0], *tracks]))
    table = np.vstack(
        [tracked[:0], *(_interpolate_gaps(rows) for rows in people if rows[0, IDENTITY] != UNKNOWN_IDENTITY)]
    )
    return table[np.lexsort((table[:, IDENTITY], table[:, FRAME]))]


def _group_by_identity(table: Floats) -> list[Floats]:
    """Return a copy of each identity's rows, in frame order, with one row per frame."""
    table = table[np.unique(table[:, [IDENTITY, FRAME]], axis=0, return_index=True)[1]]
    return np.split(table, np.flatnonzero(np.diff(table[:, IDENTITY])) + 1) if len(table) else []


def _interpolate_gaps(rows: Floats) -> Floats:
    boxes, gap_seconds = rows[:, BOX], np.diff(rows[:, TIME])
    displacement_heights = (
        np.abs(np.diff(boxes[:, :2] + boxes[:, 2:], axis=0)).max(1) / 2 / (boxes[1:, 3] - boxes[1:, 1])
    )
    is_interpolated = (gap_seconds <= MAX_FILLED_GAP_SECONDS) & (
        displacement_heights <= 0.5 + _MAX_SPEED_HEIGHTS_PER_SECOND * gap_seconds
    )
    runs = np.split(rows[:, FRAME], np.flatnonzero(~is_interpolated) + 1)
    frames = np.concatenate([np.arange(run[0], run[-1] + 1) for run in runs])
    return np.column_stack([np.interp(frames, rows[:, FRAME], column) for column in rows.T])
