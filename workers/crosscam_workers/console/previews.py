"""The latest preview of each camera. Ingest publishes previews only to subscribers, so this subscribes on demand."""

import contextlib
import threading
import time

from crosscam.errors import CrosscamError
from crosscam.messages.types import Preview
from crosscam.redis_store.errors import RedisError
from crosscam.redis_store.previews import PreviewSubscriber
from crosscam_workers.runtime.redis_context import RedisContext

_IDLE_TIMEOUT_SECONDS = 5
_POLL_INTERVAL_SECONDS = 0.2


class PreviewCache:
    def __init__(self, redis_context: RedisContext) -> None:
        self._redis_context = redis_context
        self._last_request_times: dict[str, float] = {}
        self._previews: dict[str, Preview] = {}

    def get_latest_preview(self, camera: str) -> Preview | None:
        """Return the cached preview, and keep `camera` subscribed for another `_IDLE_TIMEOUT_SECONDS`."""
        self._last_request_times[camera] = time.monotonic()
        return self._previews.get(camera)

    def run(self, stop: threading.Event) -> None:
        client, keys = self._redis_context.client, self._redis_context.keys
        while not stop.wait(_POLL_INTERVAL_SECONDS):
            with contextlib.suppress(RedisError, CrosscamError), PreviewSubscriber(client, keys) as subscriber:
                while (cameras := self._expire_idle_cameras()) and not stop.is_set():
                    subscriber.set_cameras(cameras)
                    if preview := subscriber.receive_preview(_POLL_INTERVAL_SECONDS):
                        self._previews[preview.camera] = preview

    def _expire_idle_cameras(self) -> set[str]:
        """Drop the cameras whose idle timeout has passed, with their previews, and return the remaining cameras."""
        for camera, request_time in list(self._last_request_times.items()):
            if time.monotonic() - request_time > _IDLE_TIMEOUT_SECONDS:
                del self._last_request_times[camera]
        cameras = set(self._last_request_times)
        self._previews = {camera: preview for camera, preview in self._previews.items() if camera in cameras}
        return cameras
