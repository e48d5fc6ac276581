"""A nearest-neighbour index with one entry for each identity in each camera."""

import itertools
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosscam.common.arrays import Floats, Integers
from crosscam.common.binary_codes import BinaryCodes, compute_sign_codes, find_nearest_codes
from crosscam.linking.embedding_sum import EmbeddingSum

EntryKey = tuple[int, str]
"""An identity and a camera."""
CAMERA_PRIOR_COUNT = 1.5
"""A camera's mean is shrunk towards zero as if this many more people had been seen, so one person is not the mean."""
_REFRESHED_ROW_COUNT = 32
_MAX_EXACT_ROW_COUNT, _CANDIDATES_PER_NEIGHBOUR = 2048, 4
COHORT_SIZE = 512


class GalleryIndex:
    def __init__(self, camera_sums: Mapping[str, EmbeddingSum] | None = None) -> None:
        """`camera_sums` holds the sum over each camera's people in earlier footage."""
        self.camera_sums = dict(camera_sums or {})
        self.keys: list[EntryKey] = []
        """The key of each row."""
        self.rows: dict[EntryKey, int] = {}
        self.entries: dict[EntryKey, EmbeddingSum] = {}
        """In the order in which their rows were written."""
        self._means: dict[str, Floats] = {}
        self._embeddings: Floats = np.zeros((0, 0), np.float32)
        self._codes: BinaryCodes = np.zeros((0, 0), np.uint8)

    def __len__(self) -> int:
        return len(self.keys)

    def get_camera_mean(self, camera: str) -> Floats:
        """Return what the camera's people have in common, which is mostly its colour and lighting bias."""
        if camera not in self._means:
            if not (people := self.camera_sums.get(camera)):
                return np.zeros(1, np.float32)
            self._means[camera] = people.total / (people.weight + CAMERA_PRIOR_COUNT)
        return self._means[camera]

    def compute_site_mean(self) -> Floats:
        return np.mean([self.get_camera_mean(camera) for camera in self.camera_sums], 0)

    def get_person_count(self, camera: str) -> float:
        return people.weight if (people := self.camera_sums.get(camera)) else 0.0

    def get_embeddings(self, rows: Iterable[int]) -> Floats:
        """Return a copy of the rows' unit embeddings, from which the camera mean has been subtracted."""
        return self._embeddings.take(list(rows), 0)

    def get_cohort(self) -> Floats:
        """Return a view of a bounded sample of the unit embeddings."""
        return self._embeddings[: len(self) : max(-(-len(self) // COHORT_SIZE), 1)]

    def set_entry(self, key: EntryKey, entry: EmbeddingSum | None) -> None:
        """An `entry` of None removes the key."""
        if previous := self.entries.pop(key, None):
            self.add_to_camera_sum(key[1], previous, sign=-1)
        if entry:
            self.add_to_camera_sum(key[1], entry, sign=1)
            self._write_row(key, entry)
        elif previous:
            self._remove_row(key)

    def refresh_rows(self) -> None:
        """Subtract the current camera means from the rows that were written longest ago."""
        for key in list(itertools.islice(self.entries, _REFRESHED_ROW_COUNT)):
            self._write_row(key, self.entries.pop(key))

    def find_nearest(self, unit_embeddings: Floats, count: int) -> tuple[Integers, Floats]:
        """Return the rows and cosine similarities of each embedding's nearest entries, best first."""
        size, count = len(self), min(count, len(self))
        if not count:
            return np.zeros((len(unit_embeddings), 0), int), np.zeros((len(unit_embeddings), 0))
        if size <= _MAX_EXACT_ROW_COUNT:
            similarities = unit_embeddings @ self._embeddings[:size].T
            rows: Integers = np.broadcast_to(np.arange(size), similarities.shape)
        else:
            codes = compute_sign_codes(unit_embeddings)
            rows = find_nearest_codes(codes, self._codes[:size], _CANDIDATES_PER_NEIGHBOUR * count)
            similarities = (self._embeddings.take(rows, 0) @ unit_embeddings[:, :, None])[:, :, 0]
        queries = np.arange(len(rows))[:, None]
        best = np.argpartition(-similarities, count - 1)[:, :count]
        best = best[queries, np.argsort(-similarities[queries, best], kind="stable")]
        return rows[queries, best], similarities[queries, best]

    def add_to_camera_sum(self, camera: str, entry: EmbeddingSum, sign: int = 1) -> None:
        """Each person counts about once however long they stay, and less if their crops are few."""
        scale = sign / (entry.weight + 1)
        person = EmbeddingSum(scale * entry.total, scale * entry.weight)
        self._means.pop(camera, None)
        people = self.camera_sums.pop(camera, None)
        people = people + person if people else person
        if people.weight > 1e-6:
            self.camera_sums[camera] = people

    def _write_row(self, key: EntryKey, entry: EmbeddingSum) -> None:
        self.entries[key] = entry
        if key not in self.rows:
            self.rows[key] = len(self.keys)
            self.keys.append(key)
        embedding = entry.compute_unit_embedding(self.get_camera_mean(key[1]))
        code = compute_sign_codes(embedding)
        if len(self) > len(self._embeddings):
            self._embeddings = _grow_rows(self._embeddings, 2 * len(self), len(embedding))
            self._codes = _grow_rows(self._codes, 2 * len(self), len(code))
        self._embeddings[self.rows[key]], self._codes[self.rows[key]] = embedding, code

    def _remove_row(self, key: EntryKey) -> None:
        row, last_key = self.rows.pop(key), self.keys.pop()
        last_row = len(self)
        if last_key != key:
            self.rows[last_key], self.keys[row] = row, last_key
            self._embeddings[row], self._codes[row] = self._embeddings[last_row], self._codes[last_row]
        self._embeddings[last_row], self._codes[last_row] = 0, 0


def _grow_rows(array: NDArray[Any], row_count: int, column_count: int) -> NDArray[Any]:
    """Return a larger copy whose new rows are zero, so that a removed row leaves no duplicate behind."""
    grown = np.zeros((row_count, column_count), array.dtype)
    grown[: len(array), : array.shape[1]] = array
    return grown
