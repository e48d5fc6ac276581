"""The per-camera preview channels. Ingest publishes a camera's previews only while its channel has a subscriber."""

from collections.abc import Collection, Iterable
from typing import Any, Self

from crosscam.messages.codec import decode, encode_message
from crosscam.messages.types import Preview
from crosscam.redis_store.keys import Keys


def publish_preview(client: Any, keys: Keys, preview: Preview) -> None:
    client.publish(keys.get_preview_channel(preview.camera), encode_message(preview))


def find_previewed_cameras(client: Any, keys: Keys, cameras: Collection[str]) -> frozenset[str]:
    """Return the subset of `cameras` whose channel has a subscriber."""
    channels = client.pubsub_numsub(*map(keys.get_preview_channel, cameras)) if cameras else []
    return frozenset(
        camera for camera, (_, subscriber_count) in zip(cameras, channels, strict=True) if subscriber_count
    )


class PreviewSubscriber:
    def __init__(self, client: Any, keys: Keys) -> None:
        self._pubsub, self._keys = client.pubsub(), keys
        self._channels: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._pubsub.close()

    def set_cameras(self, cameras: Iterable[str]) -> None:
        """Subscribe to `cameras`, and unsubscribe from all others."""
        channels = set(map(self._keys.get_preview_channel, cameras))
        if added_channels := channels - self._channels:
            self._pubsub.subscribe(*added_channels)
        if removed_channels := self._channels - channels:
            self._pubsub.unsubscribe(*removed_channels)
        self._channels = channels

    def receive_preview(self, timeout_seconds: float) -> Preview | None:
        """Return the next preview, or None if none arrives within `timeout_seconds`."""
        message = self._pubsub.get_message(ignore_subscribe_messages=True, timeout=timeout_seconds)
        return decode(message["data"], Preview) if message else None
