"""An in-memory copy of the event and alert streams, for restoring them after a forward step of Redis's clock.

The streams need a TTL, so that they are deleted even if every worker is killed. Redis cannot distinguish a clock step
from elapsed time, so only a running process can preserve their entries.
"""

import itertools
from collections import deque
from typing import Any, NamedTuple

from crosscam.redis_store.erasure import DELETION_COUNT_FIELD
from crosscam.redis_store.keys import Keys
from crosscam.redis_store.lease import Commands, build_key_expiry, run_batch
from crosscam.redis_store.work_stream import parse_entry_id

_MAX_BYTES_PER_STREAM = 64_000_000
"""Above this size, the oldest entries are dropped from the copy."""
_ENTRY_OVERHEAD_BYTES = 300
_PAGE_ENTRY_COUNT = 1000


class _Entry(NamedTuple):
    id: bytes
    fields: tuple[bytes, ...]
    """Alternating names and values."""

    @property
    def size_bytes(self) -> int:
        return _ENTRY_OVERHEAD_BYTES + sum(map(len, self.fields))


class StreamBackup:
    """The copy of one stream. Only the holder of the matcher's lease may use it."""

    def __init__(self, client: Any, keys: Keys, stream: str, retention_seconds: float) -> None:
        self._client, self._keys, self._stream, self._retention_seconds = client, keys, stream, retention_seconds
        self._entries: deque[_Entry] = deque()
        self._size_bytes = 0
        self._deletion_count = 0

    def copy_new_entries(self, trim_time: float) -> bool:
        """Copy one page of new entries and drop expired ones. Return whether the copy is now up to date.

        After an erasure the copy is cleared and read again, so that it keeps no erased entry.
        """
        start_id = b"(" + self._entries[-1].id if self._entries else b"-"
        with self._client.pipeline(transaction=False) as pipeline:
            pipeline.xrange(self._stream, start_id, count=_PAGE_ENTRY_COUNT)
            page, deletion_count = pipeline.hget(self._keys.counters, DELETION_COUNT_FIELD).execute()
        if int(deletion_count or 0) != self._deletion_count:
            self._entries.clear()
            self._size_bytes, self._deletion_count = 0, int(deletion_count or 0)
            return self.copy_new_entries(trim_time)
        for entry_id, fields in page:
            self._entries.append(_Entry(entry_id, tuple(itertools.chain.from_iterable(fields.items()))))
            self._size_bytes += self._entries[-1].size_bytes
        min_milliseconds = 1000 * (trim_time - self._retention_seconds)
        while self._entries and (
            self._size_bytes > _MAX_BYTES_PER_STREAM or parse_entry_id(self._entries[0].id)[0] < min_milliseconds
        ):
            self._size_bytes -= self._entries.popleft().size_bytes
        return len(page) < _PAGE_ENTRY_COUNT or not self._entries

    def restore_stream(self, trim_time: float) -> None:
        """If Redis has expired the stream, rebuild it with the original entry ids, and keep the entries added since."""
        while not self.copy_new_entries(trim_time):
            pass
        if not self._entries or self._client.xrange(self._stream, max=self._entries[0].id, count=1):
            return
        # Redis only appends to a stream, so the entries go to a temporary key that then replaces it.
        temporary_key = self._keys.stream_restore
        commands: Commands = [("DEL", temporary_key)]
        remaining_entries = iter(self._entries)
        while page := list(itertools.islice(remaining_entries, _PAGE_ENTRY_COUNT)):
            commands += [("XADD", temporary_key, entry.id, *entry.fields) for entry in page]
            if not self._run_unless_erased([*commands, build_key_expiry(temporary_key, self._retention_seconds)]):
                break
            commands = []
        if not self._run_unless_erased([("RENAME", temporary_key, self._stream)]):
            self._client.delete(temporary_key)

    def _run_unless_erased(self, commands: Commands) -> bool:
        condition = self._keys.counters, DELETION_COUNT_FIELD, self._deletion_count
        return run_batch(self._client, self._keys, commands, [condition])
