"""Publishing ingest's messages from a background thread, so that no camera blocks on Redis."""

import threading
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Self

from crosscam.messages.types import Preview
from crosscam.redis_store.errors import RedisError
from crosscam.redis_store.previews import publish_preview
from crosscam.redis_store.work_stream import EncodedWork, Work, encode_work, publish_work
from crosscam_workers.runtime.heartbeat import WorkerHeartbeat

MAX_BUFFERED_BYTES = 64_000_000
"""The buffer size while Redis is unreachable or full. Above it, the oldest messages are dropped and counted."""
_MAX_STREAM_LENGTH = 50_000
_MAX_REQUEST_BYTES = 250_000
"""A request counts towards Redis's memory, so a nearly full server might never accept a large one."""
_RETRY_SECONDS = 0.25


class Outbox:
    """Delivers at least once: a message without a confirmation is sent again, and the matcher skips duplicates."""

    def __init__(
        self, heartbeat: WorkerHeartbeat, retention_seconds: float, max_bytes: int = MAX_BUFFERED_BYTES
    ) -> None:
        self._heartbeat, self._context, self._retention_seconds, self._max_bytes = (
            heartbeat,
            heartbeat.redis_context,
            retention_seconds,
            max_bytes,
        )
        self._queue: deque[EncodedWork] = deque()
        self._previews: dict[str, Preview] = {}
        self._buffered_bytes = self._stream_length = 0
        self._condition, self._closing = threading.Condition(), threading.Event()
        self._thread = threading.Thread(target=self._send_until_closed, name="outbox")
        heartbeat.counts |= {"buffered": 0, "dropped_messages": 0}

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        with self._condition:
            self._closing.set()
            self._condition.notify()
        self._thread.join()

    def put_work(self, work_items: Iterable[Work]) -> None:
        messages = list(map(encode_work, work_items))
        with self._condition:
            self._queue += messages
            self._buffered_bytes += sum(len(content) for _, content in messages)
            while self._buffered_bytes > self._max_bytes:
                self._pop_message()
                self._heartbeat.counts["dropped_messages"] += 1
            self._heartbeat.counts["buffered"] = len(self._queue)
            self._condition.notify()

    def put_preview(self, preview: Preview) -> None:
        with self._condition:
            self._previews[preview.camera] = preview
            self._condition.notify()

    def _peek_batch(self) -> Iterator[EncodedWork]:
        size_bytes = 0
        for message in self._queue:
            yield message
            if (size_bytes := size_bytes + len(message[1])) >= _MAX_REQUEST_BYTES:
                return

    def _pop_message(self) -> None:
        self._buffered_bytes -= len(self._queue.popleft()[1])

    def _send_until_closed(self) -> None:
        while self._queue or not self._closing.is_set():
            with self._condition:
                self._condition.wait_for(lambda: self._queue or self._previews or self._closing.is_set(), 1)
                messages = list(self._peek_batch())
                previews, self._previews = self._previews, {}
            if problem := self._send_batch(messages, previews.values()):
                self._heartbeat.report_state("blocked", problem)
                if self._closing.wait(_RETRY_SECONDS):
                    return
                continue
            self._heartbeat.report_state("active")
            with self._condition:
                for message in messages:
                    if self._queue and self._queue[0] is message:  # otherwise it was dropped during the request
                        self._pop_message()
                self._heartbeat.counts["buffered"] = len(self._queue)

    def _send_batch(self, messages: list[EncodedWork], previews: Iterable[Preview]) -> str | None:
        """Publish `messages` and `previews`. Return a description of the failure, or None."""
        client, keys = self._context.client, self._context.keys
        try:
            for preview in previews:
                publish_preview(client, keys, preview)
            if self._stream_length >= _MAX_STREAM_LENGTH:
                self._stream_length = self._context.store.count_work_entries()
            if self._stream_length >= _MAX_STREAM_LENGTH:
                return "the matcher is too far behind"
            self._stream_length = publish_work(
                client, keys, messages, self._retention_seconds, self._context.clock.get_trim_time()
            )
        except RedisError as error:
            return self._context.describe_failure(error)
        return None
