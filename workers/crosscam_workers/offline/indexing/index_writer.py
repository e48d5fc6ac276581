"""Writing an indexed file's tracklets to the archive, with identity and track numbers that are unique in the site."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from crosscam.archive.database import Archive
from crosscam.archive.erasure import is_identity_erased
from crosscam.archive.indexed_files import (
    FULLY_INDEXED,
    allocate_track_offset,
    count_indexed_appearances,
    get_indexed_seconds,
    get_last_tracklet_id,
    set_indexed_seconds,
)
from crosscam.archive.recordings import find_erased_tracklets, isolate_tracklets, remove_duplicates, store_paths
from crosscam.archive.removal import get_size_limit, get_used_bytes
from crosscam.archive.run_store import RunStore
from crosscam.archive.writing import apply_journal_entry, upsert_origin
from crosscam.common.arrays import Floats
from crosscam.config.retention import Retention
from crosscam.errors import CrosscamError
from crosscam.messages.types import (
    ContextRecord,
    Event,
    JournalEntry,
    Observation,
    TrackletKey,
    TrackletRecord,
    TrackUpdate,
)
from crosscam.redis_store.identity_counter import reserve_identities
from crosscam.tracking.tracker import TrackedBox
from crosscam_workers.offline.recording_keys import compute_file_key
from crosscam_workers.runtime.numbering import synchronise_numbering
from crosscam_workers.runtime.redis_context import RedisContext


class IndexWriter:
    """The state that all files of one `crosscam index` share."""

    def __init__(self, redis_context: RedisContext, archive: Archive, embedder: str) -> None:
        self.redis_context, self.archive, self.embedder = redis_context, archive, embedder
        synchronise_numbering(archive, redis_context.client, redis_context.keys)
        retention = Retention.from_json(archive.get_metadata("site"))
        self.size_limit_bytes = get_size_limit(archive, retention.max_gigabytes)
        self._last_existing_tracklet_id = get_last_tracklet_id(archive)
        self.erased_identities: set[int] = set()
        """The added people who were erased from an earlier analysis, and whom the caller must erase again."""

    def count_added_appearances(self) -> int:
        return count_indexed_appearances(self.archive, self._last_existing_tracklet_id)


class IndexedFile:
    def __init__(self, writer: IndexWriter, path: Path) -> None:
        self._writer, self._path, self.key = writer, path.absolute(), compute_file_key(path)
        self.indexed_seconds = get_indexed_seconds(writer.archive, self.key)
        """How much of the file was already archived: None, seconds, or `FULLY_INDEXED`."""
        self._site_identities: dict[int, int] = {}
        """By local identity."""
        self._local_identities: dict[int, int] = {}
        """By local track number."""
        self._track_offset = 0
        self._boxes = RunStore()

    def add_boxes(self, boxes: Sequence[TrackedBox]) -> None:
        self._boxes.add_boxes(self.key, boxes)

    def write_tracklets(
        self,
        records: Sequence[TrackletRecord],
        observations: Sequence[Observation],
        events: Sequence[Event],
        indexed_seconds: float,
        track_updates: Sequence[TrackUpdate] = (),
    ) -> None:
        """Archive one batch in one transaction. Its identities and tracks are local to the file, and start at 1."""
        writer, archive, now = self._writer, self._writer.archive, self._writer.redis_context.clock()
        if get_used_bytes(archive) > writer.size_limit_bytes:
            raise CrosscamError(
                f"{self._path}: the archive is at its size limit of {writer.size_limit_bytes / 1e9:.3g} GB; "
                "raise archive.max_gigabytes or free disk space"
            )
        merges = [event for event in events if event.kind == "merge"]
        self._allocate_identities({record.identity for record in records} | {merge.identity for merge in merges})
        self._local_identities |= {record.key.track: record.identity for record in records}
        with archive.write_transaction():
            self._track_offset = self._track_offset or allocate_track_offset(archive, self.key)
            entry = self._build_journal_entry(records, observations, merges, track_updates)
            origin_id = upsert_origin(archive, self.key, now, str(self._path).encode(errors="replace").decode())
            apply_journal_entry(archive, origin_id, entry, now)
            set_indexed_seconds(archive, origin_id, indexed_seconds)
            if indexed_seconds == FULLY_INDEXED:
                self._finalise_analysis(now)

    def abandon_analysis(self) -> None:
        """Finalise the part that has been written, after an error or an interruption."""
        with self._writer.archive.write_transaction():
            self._finalise_analysis(self._writer.redis_context.clock())

    def _finalise_analysis(self, now: float) -> None:
        archive, run = self._writer.archive, (self.key, 0)
        store_paths(archive, self.key, run, self._read_path)
        erased_rows = find_erased_tracklets(archive, [self.key], run)
        if get_indexed_seconds(archive, self.key) == FULLY_INDEXED:
            remove_duplicates(archive, [self.key], None, now)
        self._writer.erased_identities |= isolate_tracklets(archive, erased_rows, self._allocate_identity)

    def _read_path(self, camera: str, track: int, start: float, end: float) -> Floats:
        return self._boxes.read_path(self.key, track - self._track_offset, start, end)

    def _allocate_identity(self) -> int:
        redis_context = self._writer.redis_context
        return reserve_identities(redis_context.client, redis_context.keys, 1)[0]

    def _allocate_identities(self, local_identities: set[int]) -> None:
        if new_identities := sorted(local_identities - self._site_identities.keys()):
            redis_context = self._writer.redis_context
            reserved = reserve_identities(redis_context.client, redis_context.keys, len(new_identities))
            self._site_identities.update(zip(new_identities, reserved, strict=True))

    def _build_journal_entry(
        self,
        records: Sequence[TrackletRecord],
        observations: Sequence[Observation],
        merges: Sequence[Event],
        track_updates: Sequence[TrackUpdate],
    ) -> JournalEntry:
        archive, identities = self._writer.archive, self._site_identities
        # A person who was erased since the last write is still in this file's gallery.
        erased = {local for local, identity in identities.items() if is_identity_erased(archive, identity)}
        return JournalEntry(
            self._writer.embedder,
            [
                dataclasses.replace(record, identity=identities[record.identity], key=self._offset_key(record.key))
                for record in records
                if record.identity not in erased
            ],
            [self._build_context(observation, erased) for observation in observations if observation.context_jpeg],
            [
                dataclasses.replace(merge, identity=identities[merge.identity], previous=identities[merge.previous])
                for merge in merges
                if merge.previous in identities and not erased & {merge.identity, merge.previous}
            ],
            {},
            tuple(dataclasses.replace(update, track=self._track_offset + update.track) for update in track_updates),
        )

    def _build_context(self, observation: Observation, erased_identities: set[int]) -> ContextRecord:
        context, boxes = ContextRecord.from_observation(observation), observation.context_boxes
        erased_tracks = [box.track for box in boxes or () if self._local_identities.get(box.track) in erased_identities]
        return context._replace(
            key=self._offset_key(context.key),
            boxes=boxes and tuple(box._replace(track=self._track_offset + box.track) for box in boxes),
            erased_tracks=tuple(self._track_offset + track for track in erased_tracks),
        )

    def _offset_key(self, key: TrackletKey) -> TrackletKey:
        return key._replace(track=self._track_offset + key.track)
