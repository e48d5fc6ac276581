"""The archiver role: it applies the matcher's journal to the archive, and performs retention and erasure."""

import logging

from crosscam.archive.database import Archive
from crosscam.archive.writing import apply_journal_entry, reembed_batch, upsert_origin
from crosscam.config.site import Site
from crosscam.redis_store.journal import JournalRecord, read_journal
from crosscam.redis_store.lease import Commands, Lease, build_trim_through
from crosscam.redis_store.work_stream import build_dead_letter, build_reply, parse_entry_id
from crosscam_workers.archiver.eraser import Eraser
from crosscam_workers.archiver.maintenance import ArchiveMaintenance
from crosscam_workers.runtime.heartbeat import WorkerHeartbeat
from crosscam_workers.runtime.lazy_models import LazyModels
from crosscam_workers.runtime.numbering import synchronise_numbering

log = logging.getLogger("crosscam.archivist")
_BATCH_SIZE = 64


class ArchiverSession:
    """The archiver's state for as long as it holds `lease`."""

    is_outdated = False

    def __init__(
        self,
        heartbeat: WorkerHeartbeat,
        archive: Archive,
        site: Site,
        models: LazyModels,
        lease: Lease,
        maintenance: ArchiveMaintenance | None = None,
    ) -> None:
        redis_context = heartbeat.redis_context
        self._heartbeat, self._redis_context, self._archive, self._lease = heartbeat, redis_context, archive, lease
        self._models, self._maintenance = models, maintenance or ArchiveMaintenance(heartbeat, archive, site)
        self._increment_count("journal_gaps", 0)
        self._origin_key = synchronise_numbering(archive, redis_context.client, redis_context.keys)
        self._eraser = Eraser(redis_context, archive, self._origin_key, site, models, lease)
        lease.commit([redis_context.store.build_archive_id_update(archive.get_metadata("id"))])

    def process_batch(self) -> bool:
        """Apply one batch of the journal, then any pending erasures. Return whether there was either."""
        redis_context = self._redis_context
        self._maintenance.maintain_disk()  # before any write, since it frees space on a full disk
        # Erasures are read first: once the journal is then drained, every change that preceded them is archived.
        erasures = redis_context.store.read_pending_erasures()
        records = read_journal(redis_context.client, redis_context.keys, _BATCH_SIZE)
        self._lease.verify_ownership()
        self._maintenance.maintain_redis()
        if records:
            self._lease.commit(self._apply_records(records))
        if len(records) < _BATCH_SIZE:
            for erasure in erasures:
                self._eraser.complete_erasure(erasure)
            self._maintenance.retry_archive_rewrite()
        reembedded_count = reembed_batch(self._archive, self._models.tag, self._models.embed_jpegs)
        self._increment_count("embedded_again", reembedded_count)
        return bool(records or erasures)

    def finish(self) -> None:
        self._maintenance.finish()

    def _apply_records(self, records: list[JournalRecord]) -> Commands:
        """Archive `records`, and return the Redis commands that acknowledge them.

        The journal position is stored in the same transaction, so a record that is read again after a crash is skipped.
        """
        archive, keys, now = self._archive, self._redis_context.keys, self._redis_context.clock()
        commands: Commands = [build_trim_through(keys.journal, records[-1].entry_id)]
        with archive.write_transaction():
            origin_id, last_sequence = upsert_origin(archive, self._origin_key, now), archive.get_metadata("journal")
            for record in records:
                if record.entry is None:
                    commands += build_dead_letter(keys, record.entry_id, record.content, "not a journal entry")
                    continue
                if last_sequence and (missing_count := record.sequence - last_sequence - 1) > 0:
                    log.warning("%d journal entries expired from Redis before they were archived", missing_count)
                    self._increment_count("journal_gaps", 1)
                # Neither order suffices: entry ids decrease if the stream is recreated after the clock was set back,
                # and sequence numbers decrease if Redis lost data.
                last_entry_id = archive.get_metadata("journal entry") or b"0-0"
                is_later_id = parse_entry_id(record.entry_id) > parse_entry_id(last_entry_id)
                if is_later_id or not last_sequence or record.sequence > last_sequence:
                    apply_journal_entry(archive, origin_id, record.entry, now)
                    archive.set_metadata("journal entry", record.entry_id)
                    last_sequence = record.sequence
                for command_id, identity in record.entry.replies.items():
                    commands.append(build_reply(keys, command_id, identity=identity))
            archive.set_metadata("journal", last_sequence)
        return commands

    def _increment_count(self, name: str, amount: int) -> None:
        self._heartbeat.counts[name] = self._heartbeat.counts.get(name, 0) + amount
