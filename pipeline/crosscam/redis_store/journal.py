"""Reading the journal, the stream that carries the matcher's commits to the archiver."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from crosscam.messages.codec import MessageError, decode
from crosscam.messages.types import JournalEntry
from crosscam.redis_store.keys import Keys
from crosscam.redis_store.work_stream import read_entries, scan_stream


@dataclass(frozen=True)
class JournalRecord:
    entry_id: bytes
    sequence: int
    entry: JournalEntry | None
    """None if the stream entry is malformed."""
    content: bytes = b""
    """The raw field values of a malformed entry, for the dead letters."""


def read_journal(client: Any, keys: Keys, count: int) -> list[JournalRecord]:
    """Return up to `count` of the oldest records. Block briefly if the journal is empty."""
    return [_decode_record(*entry) for entry in read_entries(client, keys.journal, count)]


def scan_journal(client: Any, keys: Keys) -> Iterator[JournalRecord]:
    """Yield every record, oldest first."""
    return (_decode_record(*entry) for entry in scan_stream(client, keys.journal))


def _decode_record(entry_id: bytes, fields: dict[bytes, bytes]) -> JournalRecord:
    try:
        return JournalRecord(entry_id, int(fields[b"sequence"]), decode(fields[b"data"], JournalEntry))
    except (MessageError, KeyError, ValueError):
        return JournalRecord(entry_id, 0, None, b"".join(fields.values()))
