"""Writes to the archive. Call every function except `reembed_batch` inside `Archive.write_transaction`."""

import json
from collections.abc import Callable, Sequence

import numpy as np

from crosscam.archive.contexts import store_context
from crosscam.archive.database import Archive
from crosscam.archive.vectors import encode_vector
from crosscam.common.arrays import Floats
from crosscam.common.binary_codes import compute_binary_codes
from crosscam.messages.types import Event, JournalEntry, TrackletRecord

CropEmbedder = Callable[[Sequence[bytes]], tuple[Floats, Sequence[Floats | None]]]
"""Maps JPEG crops to their embeddings and patches."""
_HAS_TRACKLET_KEY = "origin = ? AND camera = ? AND track = ? AND since = ?"
_IS_STALE = "embedder < ?1 OR embedder > ?1"
"""Unlike `!=`, this can use the index on `embedder`."""
_REASSIGN_IDENTITY = "UPDATE sightings SET identity = ? WHERE identity = ?"
_REEMBED_BATCH_SIZE = 64


def upsert_origin(archive: Archive, key: str, now: float, file: str | None = None) -> int:
    """Return the id of the origin `key`, after inserting it or updating its storage time."""
    archive.execute("INSERT OR IGNORE INTO origins (key, file, stored) VALUES (?, ?, ?)", key, file, now)
    return archive.fetch_value("UPDATE origins SET stored = ? WHERE key = ? RETURNING id", now, key)


def apply_journal_entry(archive: Archive, origin_id: int, entry: JournalEntry, now: float) -> None:
    """Apply the entry. Events are applied last, since they also change tracklets that have left the gallery."""
    revision = archive.increment_counter("revision")
    changed_vectors = []
    for record in entry.sightings:
        tracklet_id = _upsert_tracklet(archive, origin_id, record, revision, now)
        if tracklet_id and record.total is not None:
            changed_vectors.append((tracklet_id, record.weight, record.total / record.weight))
    if changed_vectors:
        tracklet_ids, weights, embeddings = zip(*changed_vectors, strict=True)
        _store_vectors(archive, entry.embedder, tracklet_ids, weights, np.array(embeddings), revision)
    for context in entry.contexts:
        query = f"SELECT id FROM sightings WHERE {_HAS_TRACKLET_KEY}"
        if tracklet_id := archive.fetch_value(query, origin_id, *context.key):
            store_context(archive, tracklet_id, context)
    archive.connection.executemany(
        f"UPDATE sightings SET until = max(until, ?), revision = ? WHERE {_HAS_TRACKLET_KEY}",
        [(update.time, revision, origin_id, *update.key) for update in entry.track_updates],
    )
    for event in entry.events:
        _apply_event(archive, event, now)


def merge_identities(archive: Archive, previous: int, identity: int, now: float) -> None:
    """Move the tracklets and earlier merges of `previous` to `identity`."""
    archive.execute(_REASSIGN_IDENTITY, identity, previous)
    archive.execute("UPDATE merges SET identity = ? WHERE identity = ?", identity, previous)
    archive.execute("INSERT OR REPLACE INTO merges VALUES (?, ?, ?)", previous, identity, now)


def count_stale_embeddings(archive: Archive, embedder: str) -> int:
    """Return the number of tracklets whose embedding is not from `embedder`."""
    return archive.fetch_value(f"SELECT count(*) FROM vectors WHERE {_IS_STALE}", embedder)


def reembed_batch(archive: Archive, embedder: str, embed_jpegs: CropEmbedder) -> int:
    """Recompute one batch of stale embeddings from the stored crops, and return the batch's size."""
    query = f"SELECT id, quality, jpeg FROM vectors JOIN crops USING (id) WHERE {_IS_STALE} LIMIT ?2"
    rows = archive.execute(query, embedder, _REEMBED_BATCH_SIZE).fetchall()
    if not rows:
        return 0
    embeddings, all_patches = embed_jpegs([jpeg for *_, jpeg in rows])
    with archive.write_transaction():
        for (tracklet_id, quality, _), embedding, patches in zip(rows, embeddings, all_patches, strict=True):
            cursor = archive.execute("UPDATE crops SET patches = ? WHERE id = ?", encode_vector(patches), tracklet_id)
            if cursor.rowcount:  # zero if the tracklet was deleted while it was embedded
                revision = archive.increment_counter("revision")
                _store_vectors(archive, embedder, [tracklet_id], [quality], embedding[None], revision)
    return len(rows)


def _upsert_tracklet(archive: Archive, origin_id: int, record: TrackletRecord, revision: int, now: float) -> int | None:
    """Return the tracklet's id, or None if it is not archived and `record` has no exemplar to insert it with."""
    values = record.until, record.identity, revision, origin_id, *record.key
    tracklet_id = archive.fetch_value(
        f"""UPDATE sightings SET until = max(until, ?), identity = ?, revision = ?
        WHERE {_HAS_TRACKLET_KEY} RETURNING id""",
        *values,
    )
    if not (exemplar := record.exemplar):
        return tracklet_id
    if not tracklet_id:
        tracklet_id = archive.execute(
            """INSERT INTO sightings (until, identity, revision, origin, camera, track, since, stored)
            VALUES (?, ?, ?, ?, ?, ?, ?, ?)""",
            *values,
            now,
        ).lastrowid
    archive.execute(
        "INSERT OR REPLACE INTO crops VALUES (?, ?, ?, ?, ?, ?, ?)",
        tracklet_id,
        exemplar.time,
        exemplar.frame,
        json.dumps(exemplar.box),
        exemplar.quality,
        encode_vector(exemplar.patches),
        exemplar.crop_jpeg,
    )
    return tracklet_id


def _store_vectors(
    archive: Archive,
    embedder: str,
    tracklet_ids: Sequence[int],
    weights: Sequence[float],
    embeddings: Floats,
    revision: int,
) -> None:
    codes = compute_binary_codes(embeddings)
    for tracklet_id, weight, embedding, code in zip(tracklet_ids, weights, embeddings, codes, strict=True):
        vector = encode_vector(embedding)
        archive.execute("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?, ?)", tracklet_id, embedder, weight, vector)
        statement = "UPDATE sightings SET code = ?, revision = ? WHERE id = ?"
        archive.execute(statement, code.tobytes(), revision, tracklet_id)


def _apply_event(archive: Archive, event: Event, now: float) -> None:
    if event.kind == "merge" and event.previous is not None:
        merge_identities(archive, event.previous, event.identity, now)
    elif event.kind == "split" and event.by_hand:
        interval = event.camera, event.track, event.since, np.inf if event.until is None else event.until
        statement = f"{_REASSIGN_IDENTITY} AND camera = ? AND track = ? AND since >= ? AND since < ?"
        archive.execute(statement, event.identity, event.previous, *interval)
