"""Leases with fencing tokens, and atomic conditional batches of commands.

The scripts may run at Redis's memory limit, since the commits of the matcher and the archiver are what frees memory.
"""

import secrets
from collections.abc import Sequence
from typing import Any

from crosscam.errors import CrosscamError
from crosscam.redis_store.keys import Keys

LEASE_SECONDS = 6
RedisCommand = Sequence[Any]
Commands = list[RedisCommand]

_ACQUIRE_SCRIPT = """#!lua flags=allow-oom
local holder = redis.call('GET', KEYS[1])
if holder and holder ~= ARGV[2] then
  redis.call('EXPIRE', KEYS[1], ARGV[4], 'LT')  -- a backward clock step would extend a dead holder's lease
  return 0
end
redis.call('SET', KEYS[1], ARGV[2], 'EX', ARGV[4])
redis.call('HSET', KEYS[2], ARGV[1], ARGV[3])
return redis.call('HINCRBY', KEYS[3], 'runs:' .. ARGV[1], 1)
"""
_INCREMENT_SCRIPT = """#!lua flags=allow-oom
return redis.call('HINCRBY', KEYS[1], ARGV[1], ARGV[2])
"""
# ARGV: the condition count; each condition as a hash, a field and its expected value; each command prefixed by its
# length. A command is a Redis command or one of the three in `extensions`.
_BATCH_SCRIPT = """#!lua flags=allow-oom
local extensions = {}
function extensions.HSET_IF_EQUAL(hash, field, expected, value)
  if redis.call('HGET', hash, field) == expected then redis.call('HSET', hash, field, value) end
end
function extensions.XADD_NUMBERED(stream, counters, counter, data)
  redis.call('XADD', stream, '*', 'sequence', redis.call('HINCRBY', counters, counter, 1), 'data', data)
end
function extensions.XADD_ALERT(stream, counters, object)
  local sequence = redis.call('HINCRBY', counters, 'alerts', 1)
  local json = '{"sequence": ' .. sequence .. ', ' .. string.sub(object, 2)
  redis.call('XADD', stream, '*', 'sequence', sequence, 'json', json)
  -- Scripts are not rolled back, so a missing PUBLISH permission must not abort the batch.
  redis.pcall('PUBLISH', stream, json)
end
local index = 2
for _ = 1, tonumber(ARGV[1]) do
  if (redis.call('HGET', ARGV[index], ARGV[index + 1]) or '0') ~= ARGV[index + 2] then return 0 end
  index = index + 3
end
while index <= #ARGV do
  local last, extension = index + tonumber(ARGV[index]), extensions[ARGV[index + 1]]
  if extension then extension(unpack(ARGV, index + 2, last)) else redis.call(unpack(ARGV, index + 1, last)) end
  index = last + 1
end
return 1
"""


class SupersededError(CrosscamError):
    """Another worker has acquired the lease. The commit was not applied."""


def run_batch(client: Any, keys: Keys, commands: Commands, conditions: Sequence[tuple[str, str, object]] = ()) -> bool:
    """Run `commands` atomically if every (hash, field, value) condition holds. A missing field equals 0."""
    arguments = [len(conditions), *(part for condition in conditions for part in condition)]
    for command in commands:
        arguments += [len(command), *command]
    return bool(client.eval(_BATCH_SCRIPT, 1, keys.holders, *arguments))


def increment_counter(client: Any, keys: Keys, counter: str, increment: int = 1) -> int:
    return client.eval(_INCREMENT_SCRIPT, 1, keys.counters, counter, increment)


def ensure_counter_minimum(client: Any, keys: Keys, counter: str, minimum: int) -> None:
    if (shortfall := minimum - int(client.hget(keys.counters, counter) or 0)) > 0:
        increment_counter(client, keys, counter, shortfall)


def build_stream_retention(stream: str, seconds: float, now: float) -> Commands:
    """Return the commands that trim `stream` to its last `seconds`, and expire it if it is not written for as long."""
    return [("XTRIM", stream, "MINID", max(0, round(1000 * (now - seconds)))), build_key_expiry(stream, seconds)]


def build_key_expiry(key: str, seconds: float) -> RedisCommand:
    return "PEXPIRE", key, round(1000 * max(seconds, LEASE_SECONDS))


def build_trim_through(stream: str, entry_id: bytes) -> RedisCommand:
    """Return the command that deletes all entries up to and including `entry_id`."""
    milliseconds, serial_number = entry_id.decode().split("-")
    return "XTRIM", stream, "MINID", f"{milliseconds}-{int(serial_number) + 1}"


class Lease:
    """A fenced lease. It stays valid after its TTL, as after a pause, until another owner acquires it."""

    def __init__(self, client: Any, keys: Keys, name: str, owner: str) -> None:
        self._client, self._keys, self._name, self._owner = client, keys, name, owner
        self._token = ""
        self.generation = 0
        """The number of acquisitions by any owner, including the current one. 0 if it was not acquired."""

    def acquire(self) -> bool:
        """Try to acquire the lease. The new token also fences off this owner's own requests in flight."""
        keys, token = self._keys, secrets.token_hex(8)
        self._token = ""
        script_keys = keys.get_lease_key(self._name), keys.holders, keys.counters
        self.generation = self._client.eval(
            _ACQUIRE_SCRIPT, 3, *script_keys, self._name, self._owner, token, LEASE_SECONDS
        )
        self._token = token if self.generation else ""
        return bool(self.generation)

    def renew(self) -> bool:
        return self._run_fenced([self._build_renewal()])

    def verify_ownership(self) -> None:
        """Raise `SupersededError` if the lease has been lost. It makes no write while the lease is held."""
        if self._client.hget(self._keys.holders, self._name) != self._token.encode():
            self.commit([])

    def release(self) -> None:
        self._run_fenced([("DEL", self._keys.get_lease_key(self._name)), ("HDEL", self._keys.holders, self._name)])
        self._token = ""

    def commit(self, commands: Commands) -> None:
        if not self._run_fenced([*commands, self._build_renewal()]):
            raise SupersededError(
                f"another {self._name} has taken over the site '{self._keys.site}', or Redis lost its data"
            )

    def _build_renewal(self) -> RedisCommand:
        return "SET", self._keys.get_lease_key(self._name), self._owner, "EX", LEASE_SECONDS

    def _run_fenced(self, commands: Commands) -> bool:
        fence = self._keys.holders, self._name, self._token
        return bool(self._token) and run_batch(self._client, self._keys, commands, [fence])
