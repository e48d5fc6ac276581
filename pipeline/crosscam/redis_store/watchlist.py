"""The watchlist in Redis. Each watch has its own key with a TTL, so it expires even while no worker runs."""

import secrets
from collections.abc import Iterable, Sequence
from typing import Any

from crosscam.common.arrays import Floats
from crosscam.errors import CrosscamError, NotFoundError
from crosscam.messages.codec import decode, encode_message
from crosscam.messages.types import Watch
from crosscam.redis_store.clock import SiteClock
from crosscam.redis_store.keys import Keys
from crosscam.redis_store.lease import Commands, RedisCommand, run_batch

MAX_WATCH_COUNT, MAX_LABEL_LENGTH, MAX_DURATION_DAYS = 1000, 200, 365
_REVISION_FIELD = "watchlist"


class Watchlist:
    def __init__(self, client: Any, keys: Keys) -> None:
        self._client, self._keys = client, keys

    def read_revision(self) -> int:
        """Return the counter that each change of the watchlist increments."""
        return int(self._client.hget(self._keys.counters, _REVISION_FIELD) or 0)

    def list_watches(self) -> list[Watch]:
        """Return the unexpired watches, oldest first."""
        watch_ids = [watch_id.decode() for watch_id in self._client.smembers(self._keys.watchlist)]
        contents = self._client.mget(list(map(self._keys.get_watch_key, watch_ids))) if watch_ids else []
        if expired_ids := [watch_id for watch_id, content in zip(watch_ids, contents, strict=True) if content is None]:
            self._client.srem(self._keys.watchlist, *expired_ids)
        watches = (decode(content, Watch) for content in contents if content)
        return sorted(watches, key=lambda watch: (watch.added, watch.id))

    def get(self, watch_id: str) -> Watch | None:
        content = self._client.get(self._keys.get_watch_key(watch_id))
        return decode(content, Watch) if content else None

    def add(
        self,
        label: str,
        duration_seconds: float,
        identity: int | None,
        embedder: str,
        embedding: Floats,
        crops: Sequence[bytes],
    ) -> Watch:
        if not label.strip() or len(label) > MAX_LABEL_LENGTH:
            raise CrosscamError(f"watch label must have 1 to {MAX_LABEL_LENGTH} characters and must not be blank")
        if not 1 <= duration_seconds <= MAX_DURATION_DAYS * 86_400:
            raise CrosscamError(
                f"watch duration must be between 1 s and {MAX_DURATION_DAYS} days, got {duration_seconds:g} s"
            )
        # The set may still hold the ids of expired watches, which `list_watches` removes.
        if self._client.scard(self._keys.watchlist) >= MAX_WATCH_COUNT and len(self.list_watches()) >= MAX_WATCH_COUNT:
            raise CrosscamError(f"the watchlist is full: the maximum is {MAX_WATCH_COUNT} entries")
        now = SiteClock(self._client, self._keys)()
        watch = Watch(
            secrets.token_hex(4), label, now, now + duration_seconds, identity, embedder, embedding, list(crops)
        )
        commands = self._build_insertion(watch, round(1000 * duration_seconds))
        run_batch(self._client, self._keys, [*commands, self._build_revision_increment()])
        return watch

    def remove(self, watch_id: str) -> None:
        if not (watch := self.get(watch_id)):
            raise NotFoundError(f"the watchlist has no entry '{watch_id}'")
        run_batch(self._client, self._keys, self.build_removal(watch))

    def restore_watches(self, watches: Iterable[Watch], expected_revision: int, now: float) -> None:
        """Store `watches` again with their remaining TTL.

        Nothing is stored if the revision is not `expected_revision`, so that a removed watch cannot reappear.
        """
        commands: Commands = []
        for watch in watches:
            if (ttl_milliseconds := round(1000 * (watch.expires - now))) > 0:
                commands += self._build_insertion(watch, ttl_milliseconds)
        run_batch(self._client, self._keys, commands, [(self._keys.counters, _REVISION_FIELD, expected_revision)])

    def build_removal(self, watch: Watch) -> Commands:
        """Return the commands of `remove`, for inclusion in the caller's batch."""
        return [
            ("DEL", self._keys.get_watch_key(watch.id)),
            ("SREM", self._keys.watchlist, watch.id),
            self._build_revision_increment(),
        ]

    def build_update(self, watch: Watch) -> Commands:
        """Return the commands that replace a watch, if it still exists, without changing its TTL."""
        return [
            ("SET", self._keys.get_watch_key(watch.id), encode_message(watch), "XX", "KEEPTTL"),
            self._build_revision_increment(),
        ]

    def _build_insertion(self, watch: Watch, ttl_milliseconds: int) -> Commands:
        return [
            ("SET", self._keys.get_watch_key(watch.id), encode_message(watch), "PX", ttl_milliseconds),
            ("SADD", self._keys.watchlist, watch.id),
        ]

    def _build_revision_increment(self) -> RedisCommand:
        return "HINCRBY", self._keys.counters, _REVISION_FIELD, 1
