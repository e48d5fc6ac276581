"""Opening Redis connections and describing their failures."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from crosscam.common.urls import AmbiguousUrlError, encode_credentials, redact_url
from crosscam.errors import CrosscamError

_TIMEOUT_SECONDS = 5
_STANDALONE_ONLY_MESSAGE = "Redis Cluster and Sentinel are not supported; give the URL of a standalone server"


def open_client(url: str, module: Any = redis, retry: Any = Retry, timeout: float | None = _TIMEOUT_SECONDS) -> Any:
    """Return a client from `module` (`redis` or `redis.asyncio`) that never retries, since XADD is not idempotent."""
    if re.match(r"[\w+-]*(cluster|sentinel)[\w+-]*://", url, re.IGNORECASE):
        raise CrosscamError(f"{redact_url(url)}: {_STANDALONE_ONLY_MESSAGE}")
    try:
        return module.Redis.from_url(
            encode_credentials(url),
            socket_timeout=timeout,
            socket_connect_timeout=_TIMEOUT_SECONDS,
            retry=retry(NoBackoff(), 0),
        )
    except AmbiguousUrlError as error:
        raise CrosscamError(f"cannot connect to Redis: {error}") from None
    except ValueError:
        raise CrosscamError(
            f"{redact_url(url)} is not a Redis URL: expected redis://[user:password@]host:port, rediss://… or unix://…"
        ) from None


@contextmanager
def open_connection(url: str) -> Iterator[Any]:
    """Yield a client for a supported server. Redis errors in the block become a `CrosscamError` with a redacted URL."""
    redacted_url = redact_url(url)
    try:
        with open_client(url) as client:
            _check_server(client.info(), redacted_url)
            yield client
    except redis.RedisError as error:
        raise CrosscamError(describe_failure(error, f"Redis at {redacted_url}")) from None


def describe_failure(error: redis.RedisError, server: str = "Redis") -> str:
    if isinstance(error, redis.AuthenticationError):
        return f"{server} refused the user name or password"
    if isinstance(error, redis.ConnectionError | redis.TimeoutError | redis.InvalidResponse):
        return f"cannot reach {server}" + (": its certificate is not trusted" if "CERTIFICATE" in str(error) else "")
    if isinstance(error, redis.exceptions.AskError | redis.exceptions.ClusterDownError):
        return f"{server} is in cluster mode: {_STANDALONE_ONLY_MESSAGE}"
    if isinstance(error, redis.OutOfMemoryError):
        return f"{server} is full"
    return f"{server} refused a command: {str(error).rpartition('caused error: ')[2]}"


def is_transient_failure(error: redis.RedisError) -> bool:
    """Return whether the same request may succeed later without a change of configuration."""
    is_outage = isinstance(error, redis.ConnectionError | redis.TimeoutError | redis.OutOfMemoryError)
    return is_outage and not isinstance(error, redis.AuthenticationError)


def ping_server(url: str) -> bool:
    """Return whether the server accepts connections. Block while it is loading its data."""
    with open_client(url) as client:
        while True:
            try:
                return bool(client.ping())
            except redis.BusyLoadingError:
                time.sleep(0.02)
            except redis.ConnectionError:
                return False
            except redis.RedisError:
                return True


def _check_server(info: dict[str, Any], redacted_url: str) -> None:
    if int(str(info["redis_version"]).partition(".")[0]) < 7:
        raise CrosscamError(f"Redis at {redacted_url} is version {info['redis_version']}; Crosscam needs 7.0 or later")
    if (mode := info.get("redis_mode") or info.get("server_mode")) in ("cluster", "sentinel"):
        raise CrosscamError(f"Redis at {redacted_url} is in {mode} mode: {_STANDALONE_ONLY_MESSAGE}")
    if info.get("maxmemory") and info.get("maxmemory_policy") != "noeviction":
        raise CrosscamError(f"Redis at {redacted_url} may evict whole streams: set its maxmemory-policy to noeviction")
