"""The sorted set of tombstones, which keeps erased tracklets and tracks from being stored again."""

from collections.abc import Collection, Iterable
from typing import Any

from crosscam.messages.digest import compute_digest
from crosscam.redis_store.keys import Keys
from crosscam.redis_store.lease import Commands, RedisCommand


def build_tombstone_commands(keys: Keys, digests: Iterable[bytes], now: float) -> Commands:
    return [("ZADD", keys.tombstones, now, digest) for digest in digests]


def build_tombstone_deletion(keys: Keys, digest: bytes) -> RedisCommand:
    return "ZREM", keys.tombstones, digest


def find_tombstones(client: Any, keys: Keys, digests: Collection[bytes]) -> set[bytes]:
    """Return the subset of `digests` that is stored."""
    scores = client.zmscore(keys.tombstones, list(digests)) if digests else []
    return {digest for digest, score in zip(digests, scores, strict=True) if score is not None}


def build_tombstone_migration(client: Any, keys: Keys) -> Commands:
    """Return the commands that replace the tracklet keys of format version 1 with their digests."""
    commands: Commands = []
    for key, erasure_time in client.zscan_iter(keys.tombstones, "*/*", count=1000):
        commands.append(build_tombstone_deletion(keys, key))
        commands += build_tombstone_commands(keys, [compute_digest(key.decode())], erasure_time)
    return commands
