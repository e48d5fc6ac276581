"""The matcher's input stream: observations, track updates, trajectories, presences and commands in a single order."""

import json
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from crosscam.errors import NewerFormatError
from crosscam.messages.codec import MessageError, decode, encode_message
from crosscam.messages.types import Command, Observation, Presence, TrackUpdate, TrajectoryBatch
from crosscam.redis_store.keys import Keys
from crosscam.redis_store.lease import Commands, RedisCommand, build_stream_retention, run_batch

Work = Observation | TrackUpdate | TrajectoryBatch | Presence | Command
EncodedWork = tuple[bytes, bytes]
"""The single field of a stream entry, and its value."""
_FIELD_BY_TYPE: dict[type, bytes] = {
    Observation: b"data",
    TrackUpdate: b"track",
    TrajectoryBatch: b"trajectories",
    Presence: b"presence",
    Command: b"command",
}
_TYPE_BY_FIELD = {field: work_type for work_type, field in _FIELD_BY_TYPE.items()}
READ_COUNT = 256
_BLOCK_MILLISECONDS = 100
_REPLY_TTL_SECONDS = 600
_MAX_DEAD_LETTER_COUNT, _MAX_DEAD_LETTER_BYTES = 1000, 65_536


class WorkEntry(NamedTuple):
    id: bytes
    content: bytes
    work: Work | MessageError


def encode_work(work: Work) -> EncodedWork:
    return _FIELD_BY_TYPE[type(work)], encode_message(work)


def publish_work(
    client: Any, keys: Keys, encoded_work: Iterable[EncodedWork], retention_seconds: float, now: float
) -> int:
    """Append `encoded_work`, drop entries older than `retention_seconds`, and return the stream length."""
    with client.pipeline(transaction=False) as pipeline:
        for field, value in encoded_work:
            pipeline.xadd(keys.observations, {field: value})
        for command in build_stream_retention(keys.observations, retention_seconds, now):
            pipeline.execute_command(*command)
        return pipeline.xlen(keys.observations).execute()[-1]


def send_command(client: Any, keys: Keys, command: Command) -> None:
    """Queue `command`, even at Redis's memory limit.

    A copy stays in `keys.commands` until the matcher commits it, so it survives the expiry of the stream.
    """
    field, content = encode_work(command)
    run_batch(
        client, keys, [("XADD", keys.observations, "*", field, content), ("HSET", keys.commands, command.id, content)]
    )


def read_pending_commands(client: Any, keys: Keys) -> list[Command]:
    """Return the commands that the matcher has not committed, in the order of their ids."""
    return [decode(content, Command) for _, content in sorted(client.hgetall(keys.commands).items())]


def build_command_acknowledgement(keys: Keys, command_id: str) -> RedisCommand:
    return "HDEL", keys.commands, command_id


def build_reply(keys: Keys, command_id: str, **fields: object) -> RedisCommand:
    return "SET", keys.get_reply_key(command_id), json.dumps(fields), "EX", _REPLY_TTL_SECONDS


def read_entries(client: Any, stream: str, count: int = READ_COUNT) -> list[tuple[bytes, dict[bytes, bytes]]]:
    """Return the oldest `count` entries of a stream that its only consumer trims. Block briefly if it is empty."""
    reply = client.xread({stream: "0"}, count, _BLOCK_MILLISECONDS)
    return reply[0][1] if reply else []


def read_work(client: Any, keys: Keys) -> list[WorkEntry]:
    entries = []
    for entry_id, fields in read_entries(client, keys.observations):
        field, content = next(iter(fields.items()))
        try:
            entries.append(WorkEntry(entry_id, content, decode(content, _TYPE_BY_FIELD.get(field, Observation))))
        except (MessageError, NewerFormatError) as error:
            entries.append(WorkEntry(entry_id, content, MessageError(str(error))))
    return entries


def build_dead_letter(keys: Keys, entry_id: bytes, content: bytes, reason: str) -> Commands:
    fields = "entry", entry_id, "reason", reason, "data", content[:_MAX_DEAD_LETTER_BYTES]
    return [("XADD", keys.dead_letters, "MAXLEN", _MAX_DEAD_LETTER_COUNT, "*", *fields)]


def scan_stream(client: Any, stream: str) -> Iterator[tuple[bytes, dict[bytes, bytes]]]:
    """Yield every entry, oldest first, reading one page per request."""
    start_id = b"-"
    while page := client.xrange(stream, start_id, count=1000):
        yield from page
        start_id = b"(" + page[-1][0]


def parse_entry_id(entry_id: bytes) -> tuple[int, int]:
    """Return the millisecond timestamp and the serial number of a stream entry id. The pairs sort in stream order."""
    milliseconds, serial_number = entry_id.split(b"-")
    return int(milliseconds), int(serial_number)
