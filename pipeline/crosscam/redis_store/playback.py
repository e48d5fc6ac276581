"""The start time of each recording that is played in real time, so that another worker resumes at the same position."""

from typing import Any

from crosscam.redis_store.keys import Keys
from crosscam.redis_store.lease import Lease, RedisCommand, build_key_expiry

_PLAYBACK_TTL_SECONDS = 20


def ensure_playback_start(client: Any, keys: Keys, lease: Lease, camera: str, now: float) -> float:
    """Return the stored start time of `camera`. If there is none, store `now` under the camera's `lease`."""
    key = keys.get_playback_key(camera)
    lease.commit([("SET", key, now, "NX", "EX", _PLAYBACK_TTL_SECONDS)])
    return float(client.get(key))


def build_playback_renewal(keys: Keys, camera: str) -> RedisCommand:
    return build_key_expiry(keys.get_playback_key(camera), _PLAYBACK_TTL_SECONDS)
