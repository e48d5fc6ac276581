"""Blocking and asyncio subscriptions to a site's alerts. The only third-party import is redis-py."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import dataclass
from typing import Any, Self

from crosscam.common.urls import redact_url
from crosscam.errors import CrosscamError
from crosscam.messages.alert import Alert
from crosscam.redis_store.alert_stream import AlertStream, parse_alerts
from crosscam.redis_store.connection import describe_failure, is_transient_failure
from crosscam.redis_store.errors import RedisError

__all__ = ["Alert", "AsyncSubscription", "Gap", "Subscription"]

log = logging.getLogger(__name__)
_RETRY_SECONDS = 0.5


@dataclass(frozen=True)
class Gap:
    """The alerts with sequence numbers from `first` to `last` expired or were erased before they were read."""

    first: int
    last: int


class _SubscriptionState:
    """A subscriber's read position and unacknowledged alerts. It makes no requests."""

    def __init__(self, url: str, name: str | None) -> None:
        self._url, self._name = url, name
        self._last_entry_id: bytes | None = None
        self._last_sequence: int | None = None
        self._unacknowledged_entry_ids: dict[int, bytes] = {}
        self._is_disconnected = False

    def _load_cursor(self, cursor: bytes | None) -> None:
        self._last_entry_id, _, sequence = (cursor or b"0").partition(b" ")
        self._last_sequence = int(sequence) if sequence else None

    def _iterate_items(self, reply: Any) -> Iterator[Alert | Gap]:
        self._is_disconnected = False
        for entry_id, alert in parse_alerts(reply):
            expected_sequence = alert.sequence if self._last_sequence is None else self._last_sequence + 1
            if alert.sequence > expected_sequence:
                self._last_sequence = alert.sequence - 1
                yield Gap(expected_sequence, alert.sequence - 1)
            self._last_entry_id, self._last_sequence = entry_id, alert.sequence
            if self._name:
                self._unacknowledged_entry_ids[alert.sequence] = entry_id
            yield alert

    def _advance_cursor(self, alert: Alert) -> bytes | None:
        """Mark `alert` and all earlier ones as acknowledged. Return the cursor to store, or None if it is unchanged."""
        entry_ids = self._unacknowledged_entry_ids
        self._unacknowledged_entry_ids = {
            sequence: entry_id for sequence, entry_id in entry_ids.items() if sequence > alert.sequence
        }
        return b"%s %d" % (entry_ids[alert.sequence], alert.sequence) if alert.sequence in entry_ids else None

    def _handle_error(self, error: RedisError) -> None:
        """Raise `CrosscamError`, unless `error` is transient and an earlier request has succeeded."""
        problem = describe_failure(error, f"Redis at {redact_url(self._url)}")
        if self._last_entry_id is None or not is_transient_failure(error):
            raise CrosscamError(problem) from None
        if not self._is_disconnected:
            log.warning("%s; trying again", problem)
        self._is_disconnected = True


class Subscription(_SubscriptionState):
    """A site's alerts in order, starting at the oldest stored one.

    With a `name`, it starts after the last alert acknowledged under that name, which gives at-least-once delivery.
    """

    def __init__(self, url: str, name: str | None = None, *, site: str = "site") -> None:
        super().__init__(url, name)
        self._stream = AlertStream(url, site)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._stream.close()

    def __iter__(self) -> Iterator[Alert | Gap]:
        while True:
            yield from self.poll()

    def poll(self, wait: bool = True) -> Iterator[Alert | Gap]:
        """Return the next batch of items, which may be empty. With `wait`, block for up to one second."""
        if self._last_entry_id is None:
            self._load_cursor(self._call_with_retry(self._stream.read_cursor, self._name or ""))
        return self._iterate_items(self._call_with_retry(self._stream.read_entries, self._last_entry_id, wait))

    def acknowledge(self, alert: Alert) -> None:
        """Record that `alert` and all earlier alerts have been processed."""
        if cursor := self._advance_cursor(alert):
            self._call_with_retry(self._stream.write_cursor, self._name, cursor)

    def _call_with_retry(self, request: Callable[..., Any], *arguments: object) -> Any:
        while True:
            try:
                return request(*arguments)
            except RedisError as error:
                self._handle_error(error)
            time.sleep(_RETRY_SECONDS)


class AsyncSubscription(_SubscriptionState):
    """The asyncio version of `Subscription`, for `async with` and `async for`."""

    def __init__(self, url: str, name: str | None = None, *, site: str = "site") -> None:
        super().__init__(url, name)
        self._stream = AlertStream(url, site, is_async=True)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self._stream.close()

    async def __aiter__(self) -> AsyncIterator[Alert | Gap]:
        if self._last_entry_id is None:
            self._load_cursor(await self._call_with_retry(self._stream.read_cursor, self._name or ""))
        while True:
            reply = await self._call_with_retry(self._stream.read_entries, self._last_entry_id, True)
            for item in self._iterate_items(reply):
                yield item

    async def acknowledge(self, alert: Alert) -> None:
        """Record that `alert` and all earlier alerts have been processed."""
        if cursor := self._advance_cursor(alert):
            await self._call_with_retry(self._stream.write_cursor, self._name, cursor)

    async def _call_with_retry(self, request: Callable[..., Any], *arguments: object) -> Any:
        while True:
            try:
                return await request(*arguments)
            except RedisError as error:
                self._handle_error(error)
            await asyncio.sleep(_RETRY_SECONDS)
