"""The vector index: the archive's binary codes in memory, scanned by Faiss.

It is built from the archive and never persisted, so the two cannot disagree after a crash or an erasure.
"""

import bisect
import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from crosscam.archive.database import Archive
from crosscam.archive.search_queries import CodeRow, get_first_tracklet_id, iterate_code_batches
from crosscam.common.arrays import Floats, Integers
from crosscam.common.binary_codes import CODE_BYTES, compute_binary_codes, find_nearest_codes

_RECORD_DTYPE = np.dtype([("id", "i8"), ("camera", "i4"), ("since", "f8"), ("until", "f8")])
_MAX_COPIED_FRACTION = 0.3
"""If a filter selects more of the index than this, scanning all codes is faster than copying the selected ones."""
_GROWTH_FACTOR = 1.25


@dataclass(frozen=True)
class SearchFilter:
    """The cameras and the time interval to search. Empty `cameras` selects every camera."""

    cameras: Sequence[str] = ()
    since: float = -math.inf
    until: float = math.inf


class VectorIndex:
    """Thread-safe. Rows `_start` to `_end` of its arrays are in use, sorted by tracklet id."""

    def __init__(self, archive: Archive) -> None:
        self._archive, self._lock = archive, threading.Lock()
        self._camera_ids: dict[str, int] = {}
        self._erasure_count: int | None = None
        self._revision = 0
        self._clear(erasure_count=None)

    @property
    def cameras(self) -> list[str]:
        return sorted(self._camera_ids)

    def refresh(self) -> None:
        """Load the tracklets that have changed, or all of them after an erasure, and drop those that have expired."""
        archive = self._archive
        with self._lock:
            if (erasure_count := archive.get_metadata("erasures")) != self._erasure_count:
                self._clear(erasure_count)
            self._drop_rows_before(get_first_tracklet_id(archive) or 2**62)
            revision = archive.get_metadata("revision") or 0
            for rows in iterate_code_batches(archive, self._revision):
                self._upsert_rows(rows)
            self._revision = revision

    def find_candidates(self, embedding: Floats, search_filter: SearchFilter, count: int) -> Integers:
        """Return the ids of about `count` tracklets that pass `search_filter` and have the nearest codes."""
        with self._lock:
            records, codes = self._records[self._start : self._end], self._codes[self._start : self._end]
            mask = self._compute_filter_mask(records, search_filter)
            query_code, selected_count = compute_binary_codes(embedding[None]), int(np.count_nonzero(mask))
            if selected_count <= count:
                return records["id"][mask]
            if selected_count > _MAX_COPIED_FRACTION * len(records):
                rows = find_nearest_codes(query_code, codes, count * len(records) // selected_count)[0]
                return records["id"][rows[mask[rows]]]
            rows = np.flatnonzero(mask)
            return records["id"][rows[find_nearest_codes(query_code, codes.take(rows, 0), count)[0]]]

    def _compute_filter_mask(self, records: NDArray[np.void], search_filter: SearchFilter) -> NDArray[np.bool_]:
        mask = np.ones(len(records), bool)
        if search_filter.cameras:
            mask &= np.isin(records["camera"], [self._camera_ids.get(name, -1) for name in search_filter.cameras])
        if search_filter.since > -math.inf:
            mask &= records["until"] >= search_filter.since
        if search_filter.until < math.inf:
            mask &= records["since"] <= search_filter.until
        return mask

    def _clear(self, erasure_count: int | None) -> None:
        self._records, self._codes = np.zeros(0, _RECORD_DTYPE), np.zeros((0, CODE_BYTES), np.uint8)
        self._start = self._end = self._revision = 0
        self._camera_ids, self._erasure_count = {}, erasure_count

    def _drop_rows_before(self, first_id: int) -> None:
        start = max(self._start, _find_row(self._records[: self._end], first_id))
        self._codes[self._start : start] = 0
        self._start = start

    def _upsert_rows(self, rows: list[CodeRow]) -> None:
        """Update or append each row. Ids only increase, so a new row always belongs at the end."""
        camera_ids = self._camera_ids
        records = np.array(
            [
                (tracklet_id, camera_ids.setdefault(camera, len(camera_ids)), since, until)
                for tracklet_id, camera, since, until, _ in rows
            ],
            _RECORD_DTYPE,
        )
        codes = np.frombuffer(b"".join(row[-1] for row in rows), np.uint8).reshape(-1, CODE_BYTES)
        updated_count = _find_row(records, self._records["id"][self._end - 1] + 1) if self._end else 0
        updated_ids = records["id"][:updated_count].tolist()
        updated = [_find_row(self._records[: self._end], tracklet_id) for tracklet_id in updated_ids]
        self._records[updated], self._codes[updated] = records[:updated_count], codes[:updated_count]
        added_count = len(rows) - updated_count
        if self._end + added_count > len(self._records):
            self._grow_arrays(added_count)
        added = slice(self._end, self._end + added_count)
        self._records[added], self._codes[added] = records[updated_count:], codes[updated_count:]
        self._end = added.stop

    def _grow_arrays(self, added_count: int) -> None:
        used, row_count = slice(self._start, self._end), self._end - self._start
        capacity = round(_GROWTH_FACTOR * (row_count + added_count))
        records, codes = np.zeros(capacity, _RECORD_DTYPE), np.zeros((capacity, CODE_BYTES), np.uint8)
        records[:row_count], codes[:row_count] = self._records[used], self._codes[used]
        self._records, self._codes, self._start, self._end = records, codes, 0, row_count


def _find_row(records: NDArray[np.void], tracklet_id: int) -> int:
    """Return the insertion index of `tracklet_id`. `np.searchsorted` would first copy the strided column."""
    return bisect.bisect_left(records["id"], tracklet_id)
