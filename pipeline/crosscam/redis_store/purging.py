"""Removing deleted and expired data from Redis's memory and files."""

import time
from typing import Any

import redis

from crosscam.config.retention import Retention
from crosscam.redis_store.keys import Keys
from crosscam.redis_store.lease import Commands, RedisCommand, build_stream_retention, run_batch

PURGED_FIELD = "purged"
"""The field of the counters hash that holds the time of the last successful purge."""
_REWRITE_TIMEOUT_SECONDS = 120
_COPY_ENTRY_COUNT = 1000
_MAX_ROUTINE_COMPACTION_ENTRIES = 10_000
"""A longer stream needs no routine compaction: all entries of one listpack expire at nearly the same time."""

# Copies the next ARGV[1] entries of KEYS[1] to KEYS[2]. After the last, it replaces KEYS[1] and returns 1.
_COMPACT_SCRIPT = """#!lua flags=allow-oom
local source, copy, count = KEYS[1], KEYS[2], tonumber(ARGV[1])
local ttl = redis.call('PTTL', source)
if ttl == -2 then redis.call('DEL', copy) return 1 end
local newest = redis.call('XREVRANGE', copy, '+', '-', 'COUNT', 1)[1]
local entries = redis.call('XRANGE', source, newest and '(' .. newest[1] or '-', '+', 'COUNT', count)
for _, entry in ipairs(entries) do redis.call('XADD', copy, entry[1], unpack(entry[2])) end
if #entries == count then return 0 end
local last, oldest = redis.call('XINFO', 'STREAM', source)[8], redis.call('XRANGE', source, '-', '+', 'COUNT', 1)[1]
if oldest then
  redis.call('XTRIM', copy, 'MINID', oldest[1])
else
  redis.call('DEL', copy)
  redis.call('XADD', copy, 'MAXLEN', 0, '0-1', '', '')
end
if last ~= '0-0' then redis.call('XSETID', copy, last) end
for _, group in ipairs(redis.call('XINFO', 'GROUPS', source)) do
  redis.call('XGROUP', 'CREATE', copy, group[2], group[8])
end
redis.call('RENAME', copy, source)
if ttl > 0 then redis.call('PEXPIRE', source, ttl) end
return 1
"""


def build_trim_commands(keys: Keys, retention: Retention, now: float) -> Commands:
    """Return the commands that delete expired data. Unprocessed work has the retention period of the archive."""
    return [
        *build_stream_retention(keys.events, retention.event_seconds, now),
        *build_stream_retention(keys.alerts, retention.event_seconds, now),
        *build_stream_retention(keys.observations, retention.backlog_seconds, now),
        *build_stream_retention(keys.journal, retention.backlog_seconds, now),
        *build_stream_retention(keys.dead_letters, retention.gallery_seconds, now),
        ("ZREMRANGEBYSCORE", keys.tombstones, "-inf", now - retention.backlog_seconds),
    ]


def build_purge_request(keys: Keys) -> RedisCommand:
    """Return the command that marks a purge as outstanding, so that the archiver retries it until it succeeds."""
    return "HSET", keys.counters, PURGED_FIELD, 0


def purge_expired(client: Any, keys: Keys, retention: Retention, now: float) -> bool:
    """Delete expired data, then call `purge_deleted`. Only one process may purge a site at a time."""
    run_batch(client, keys, build_trim_commands(keys, retention, now))
    return purge_deleted(client, keys, now, _MAX_ROUTINE_COMPACTION_ENTRIES)


def purge_deleted(client: Any, keys: Keys, now: float, max_entry_count: float = float("inf")) -> bool:
    """Compact the streams of up to `max_entry_count` entries and rewrite the files. Return whether both succeeded."""
    streams = keys.observations, keys.journal, keys.alerts, keys.events, keys.dead_letters
    is_compacted = all(
        _compact_stream(client, keys, stream) for stream in streams if client.xlen(stream) <= max_entry_count
    )
    if is_purged := rewrite_files(client) and is_compacted:
        run_batch(client, keys, [("HSET", keys.counters, PURGED_FIELD, now)])
    return is_purged


def _compact_stream(client: Any, keys: Keys, stream: str) -> bool:
    """Replace `stream` with a copy, made in pages so that the server is never blocked for long.

    XDEL and XTRIM only mark an entry as deleted: its bytes stay in memory and on disk until its listpack is empty.
    """
    client.delete(keys.stream_copy)
    try:
        while not client.eval(_COMPACT_SCRIPT, 2, stream, keys.stream_copy, _COPY_ENTRY_COUNT):
            pass
    except redis.ResponseError:
        client.delete(keys.stream_copy)
        return False
    return True


def rewrite_files(client: Any) -> bool:
    """Make Redis rewrite its persistence files without the deleted data. Return whether it succeeded."""
    try:
        info = _wait_until_idle(client)
        if info["aof_enabled"]:
            _start_rewrite(client)
            info = _wait_until_idle(client)
        if info.get("rdb_saves") or (info.get("rdb_last_load_keys_loaded") and not info["aof_enabled"]):
            client.bgsave()
            info = _wait_until_idle(client)
    except (redis.ResponseError, TimeoutError):
        return False
    return bool(info["aof_last_bgrewrite_status"] == info["rdb_last_bgsave_status"] == "ok")


def _start_rewrite(client: Any) -> None:
    while True:
        try:
            client.bgrewriteaof()
            return
        except redis.ResponseError as error:
            if "in progress" not in str(error):
                raise
            _wait_until_idle(client)  # a rewrite that another client has just started may still contain the data


def _wait_until_idle(client: Any) -> dict[str, Any]:
    deadline = time.monotonic() + _REWRITE_TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        info = client.info("persistence")
        if not (info["aof_rewrite_in_progress"] or info["aof_rewrite_scheduled"] or info["rdb_bgsave_in_progress"]):
            return info
        time.sleep(0.02)
    raise TimeoutError(f"Redis did not finish rewriting its files within {_REWRITE_TIMEOUT_SECONDS} s")
