"""The queries behind the vector index, the site statistics and ranking.

A unary `+` before `embedder` keeps SQLite from choosing that column's index, which selects almost every row.
"""

import json
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from crosscam.archive.database import Archive

_CODE_BATCH_SIZE = 20_000

CodeRow = tuple[int, str, float, float, bytes]
"""A tracklet's id, camera, start, end and binary code. A plain tuple, since an index loads millions of them."""


class CandidateRow(NamedTuple):
    """A tracklet's embedding. Tracklets that agree in the first four fields form one appearance."""

    origin_id: int
    camera: str
    track: int
    identity: int
    weight: float
    tracklet_id: int
    embedding: bytes


class WeightedEmbedding(NamedTuple):
    tracklet_id: int
    identity: int
    weight: float
    embedding: bytes


class TrackletEmbedding(NamedTuple):
    identity: int
    camera: str
    weight: float
    embedding: bytes
    stale_crop_jpeg: bytes | None
    """The crop, if `embedding` is from another embedder and must be recomputed."""


def get_first_tracklet_id(archive: Archive) -> int | None:
    return archive.fetch_value("SELECT min(id) FROM sightings")


def get_latest_storage_time(archive: Archive) -> float | None:
    return archive.fetch_value("SELECT stored FROM sightings ORDER BY id DESC LIMIT 1")


def iterate_code_batches(archive: Archive, after_revision: int) -> Iterator[list[CodeRow]]:
    """Yield the tracklets that changed after `after_revision`, in order of id."""
    index_hint = "INDEXED BY by_revision" if after_revision else "NOT INDEXED"
    cursor = archive.execute(
        f"SELECT id, camera, since, until, code FROM sightings {index_hint} WHERE revision > ? ORDER BY id",
        after_revision,
    )
    while rows := cursor.fetchmany(_CODE_BATCH_SIZE):
        yield rows


def list_candidates(
    archive: Archive, tracklet_ids: Sequence[int], embedder: str, min_storage_time: float
) -> list[CandidateRow]:
    rows = archive.execute(
        """SELECT origin, camera, track, identity, weight, sightings.id, embedding
        FROM json_each(?) AS requested CROSS JOIN sightings ON sightings.id = requested.value
        CROSS JOIN vectors ON vectors.id = requested.value WHERE +embedder = ? AND stored >= ?""",
        json.dumps(tracklet_ids),
        embedder,
        min_storage_time,
    )
    return list(map(CandidateRow._make, rows.fetchall()))


def list_latest_embeddings(archive: Archive, camera: str, embedder: str, limit: int) -> list[WeightedEmbedding]:
    rows = archive.execute(
        """SELECT id, identity, weight, embedding FROM sightings JOIN vectors USING (id)
        WHERE camera = ? AND +embedder = ? ORDER BY until DESC LIMIT ?""",
        camera,
        embedder,
        limit,
    )
    return list(map(WeightedEmbedding._make, rows.fetchall()))


def list_tracklet_embeddings(archive: Archive, tracklet_ids: Sequence[int], embedder: str) -> list[TrackletEmbedding]:
    """Return the tracklets' embeddings, including those that are not from `embedder`."""
    rows = archive.execute(
        """SELECT identity, camera, weight, embedding, CASE WHEN embedder != ? THEN jpeg END
        FROM json_each(?) AS requested CROSS JOIN sightings ON sightings.id = requested.value
        JOIN vectors ON vectors.id = requested.value JOIN crops ON crops.id = requested.value""",
        embedder,
        json.dumps(tracklet_ids),
    )
    return list(map(TrackletEmbedding._make, rows.fetchall()))


def read_encoded_patches(archive: Archive, tracklet_id: int) -> bytes | None:
    return archive.fetch_value("SELECT patches FROM crops WHERE id = ?", tracklet_id)
