"""Typed access to a site's counters, settings, replies and queue lengths."""

import json
import secrets
from dataclasses import dataclass
from typing import Any

from crosscam.messages.alert import Alert
from crosscam.messages.codec import decode
from crosscam.messages.types import TRACK_RANGE_SIZE, Erasure
from crosscam.redis_store.keys import Keys
from crosscam.redis_store.lease import RedisCommand, ensure_counter_minimum, increment_counter, run_batch
from crosscam.redis_store.limit_reports import Store, build_limit_report
from crosscam.redis_store.publishing import EVENT_SEQUENCE_FIELD
from crosscam.redis_store.purging import PURGED_FIELD
from crosscam.redis_store.work_stream import parse_entry_id

_ARCHIVE_FIELD = "archive"
_ORIGIN_FIELD = "origin"
_REPLAY_FIELD = "replay"
_TRACK_RANGE_FIELD = "ingests"


@dataclass(frozen=True)
class MemoryUsage:
    used_bytes: int
    limit_bytes: int | None


class SiteStore:
    """Writes are made through `run_batch`, so they also succeed while Redis is at its memory limit."""

    def __init__(self, client: Any, keys: Keys) -> None:
        self._client, self._keys = client, keys

    def count_work_entries(self) -> int:
        return self._client.xlen(self._keys.observations)

    def count_journal_entries(self) -> int:
        return self._client.xlen(self._keys.journal)

    def count_dead_letters(self) -> int:
        return self._client.xlen(self._keys.dead_letters)

    def count_pending_commands(self) -> int:
        return self._client.hlen(self._keys.commands)

    def count_pending_erasures(self) -> int:
        return self._client.hlen(self._keys.erasures)

    def count_stream_entries(self, stream: str) -> int:
        return self._client.xlen(stream)

    def read_oldest_entry_time(self, stream: str) -> float | None:
        """Return the server time at which the first entry of `stream` was added, or None if it is empty."""
        entries = self._client.xrange(stream, count=1)
        return parse_entry_id(entries[0][0])[0] / 1000 if entries else None

    def read_memory_usage(self) -> MemoryUsage:
        info = self._client.info("memory")
        return MemoryUsage(info["used_memory"], info["maxmemory"] or None)

    def is_erasure_pending(self, erasure_id: str) -> bool:
        return bool(self._client.hexists(self._keys.erasures, erasure_id))

    def read_pending_erasures(self) -> list[Erasure]:
        return [decode(content, Erasure) for content in self._client.hvals(self._keys.erasures)]

    def read_reply(self, command_id: str) -> dict[str, Any] | None:
        reply = self._client.get(self._keys.get_reply_key(command_id))
        return json.loads(reply) if reply else None

    def read_event_sequence(self) -> int:
        """Return the sequence number of the latest published event, or 0 if there is none."""
        return int(self._read_field(EVENT_SEQUENCE_FIELD) or 0)

    def read_recent_alerts(self, limit: int, after_sequence: int = 0) -> list[Alert]:
        """Return up to `limit` alerts with a sequence number above `after_sequence`, newest first."""
        stream = self._keys.alerts
        entries = self._client.xrevrange(stream, count=1)  # most polls find no new alert, and need not fetch the crops
        if entries and (new_count := int(entries[0][1][b"sequence"]) - after_sequence) > 1:
            entries = self._client.xrevrange(stream, entries[0][0], count=min(limit, new_count))
        return [Alert.from_json(fields[b"json"]) for _, fields in entries if int(fields[b"sequence"]) > after_sequence]

    def read_lease_holder(self, role: str) -> str | None:
        holder = self._client.get(self._keys.get_lease_key(role))
        return holder.decode() if holder else None

    def read_settings(self) -> bytes | None:
        """Return the stored site settings as JSON."""
        return self._client.get(self._keys.settings)

    def build_settings_update(self, settings_json: str) -> RedisCommand:
        return "SET", self._keys.settings, settings_json

    def write_settings(self, settings_json: str) -> None:
        self._run_command(self.build_settings_update(settings_json))

    def read_archive_id(self) -> str | None:
        """Return the id of the archive that consumes the journal."""
        return self._read_field(_ARCHIVE_FIELD)

    def build_archive_id_update(self, archive_id: str) -> RedisCommand:
        return "HSET", self._keys.counters, _ARCHIVE_FIELD, archive_id

    def delete_archive_id(self) -> None:
        self._client.hdel(self._keys.counters, _ARCHIVE_FIELD)

    def read_origin(self) -> str | None:
        """Return the random id that archives use for this Redis. It changes if Redis loses its data."""
        return self._read_field(_ORIGIN_FIELD)

    def ensure_origin(self) -> str:
        """Return the id of `read_origin`, creating it if it does not exist."""
        self._run_command(("HSETNX", self._keys.counters, _ORIGIN_FIELD, secrets.token_hex(8)))
        return self._client.hget(self._keys.counters, _ORIGIN_FIELD).decode()

    def read_replay_owner(self) -> str | None:
        """Return the process token of the latest run of recordings."""
        return self._read_field(_REPLAY_FIELD)

    def write_replay_owner(self, owner: str) -> None:
        self._run_command(("HSET", self._keys.counters, _REPLAY_FIELD, owner))

    def read_next_track_offset(self) -> int:
        """Return the offset that `reserve_track_offset` will return next."""
        return TRACK_RANGE_SIZE * int(self._read_field(_TRACK_RANGE_FIELD) or 0)

    def reserve_track_offset(self) -> int:
        """Return the start of an unused range of track numbers, so that they stay unique across ingest processes."""
        return TRACK_RANGE_SIZE * (increment_counter(self._client, self._keys, _TRACK_RANGE_FIELD) - 1)

    def reserve_tracks_through(self, highest_track: int) -> None:
        """Make every later track range start above `highest_track`."""
        ensure_counter_minimum(self._client, self._keys, _TRACK_RANGE_FIELD, highest_track // TRACK_RANGE_SIZE + 1)

    def read_purge_time(self) -> float | None:
        """Return the time of the last successful purge, or 0 while the purge after an erasure is outstanding."""
        purge_time = self._read_field(PURGED_FIELD)
        return None if purge_time is None else float(purge_time)

    def write_purge_time(self, now: float) -> None:
        self._run_command(("HSET", self._keys.counters, PURGED_FIELD, now))

    def write_limit_report(self, store: Store, problem: str) -> None:
        self._run_command(build_limit_report(self._keys, store, problem))

    def _read_field(self, field: str) -> str | None:
        value = self._client.hget(self._keys.counters, field)
        return None if value is None else value.decode()

    def _run_command(self, command: RedisCommand) -> None:
        run_batch(self._client, self._keys, [command])
