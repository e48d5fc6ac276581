"""The requests of an alert subscriber. This module imports no third-party package except redis-py."""

from collections.abc import Iterator
from typing import Any

import redis.asyncio
from redis.asyncio.retry import Retry

from crosscam.messages.alert import Alert
from crosscam.redis_store.connection import open_client
from crosscam.redis_store.keys import Keys

_READ_COUNT, _BLOCK_MILLISECONDS = 100, 1000


class AlertStream:
    """With `is_async`, every method returns an awaitable."""

    def __init__(self, url: str, site: str, *, is_async: bool = False) -> None:
        self._client = open_client(url, redis.asyncio, Retry) if is_async else open_client(url)
        self._keys, self._is_async = Keys(site), is_async

    def read_cursor(self, subscriber_name: str) -> Any:
        return self._client.hget(self._keys.subscribers, subscriber_name)

    def write_cursor(self, subscriber_name: str, cursor: bytes) -> Any:
        return self._client.hset(self._keys.subscribers, subscriber_name, cursor)

    def read_entries(self, after_entry_id: bytes | None, is_blocking: bool) -> Any:
        """Return a reply for `parse_alerts`. With `is_blocking`, wait up to one second for the first entry."""
        block_milliseconds = _BLOCK_MILLISECONDS if is_blocking else None
        return self._client.xread({self._keys.alerts: after_entry_id}, _READ_COUNT, block_milliseconds)

    def close(self) -> Any:
        return self._client.aclose() if self._is_async else self._client.close()


def parse_alerts(reply: Any) -> Iterator[tuple[bytes, Alert]]:
    """Yield the entry id and the alert of each entry in a reply of `AlertStream.read_entries`."""
    for entry_id, fields in reply[0][1] if reply else ():
        yield entry_id, Alert.from_json(fields[b"json"])
