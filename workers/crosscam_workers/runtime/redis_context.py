"""The connection to a site's Redis, with its keys and clock."""

import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from crosscam.archive.disk import describe_full_disk, is_disk_full
from crosscam.errors import CrosscamError
from crosscam.redis_store.clock import SiteClock
from crosscam.redis_store.connection import describe_failure, open_connection
from crosscam.redis_store.errors import RedisError
from crosscam.redis_store.keys import Keys
from crosscam.redis_store.site_store import SiteStore
from crosscam_workers.runtime.private_redis import start_private_redis

PRIVATE_SITE = "site"
"""A private server has one site, so commands need not know its name."""


@dataclass(frozen=True, repr=False)
class RedisContext:
    client: Any
    keys: Keys
    clock: SiteClock
    url: str
    is_private: bool
    owner: str
    """A random token that identifies this process."""
    directory: Path | None = None
    """The data directory, if this is its private server."""

    @property
    def store(self) -> SiteStore:
        return SiteStore(self.client, self.keys)

    def describe_failure(self, error: RedisError, server: str = "Redis") -> str:
        """Describe `error`, or the full disk that made a private server reject writes or exit."""
        return _describe_disk_failure(self.directory) or describe_failure(error, server)


@contextmanager
def open_redis_context(url: str | None, site: str, data_dir: Path | None) -> Iterator[RedisContext]:
    """Connect to `url`, or else to the private server of `data_dir`, or else to a non-persistent private server."""
    with ExitStack() as stack:
        directory = None if url else data_dir
        try:
            address = url or stack.enter_context(start_private_redis(directory and directory / "redis"))
            client = stack.enter_context(open_connection(address))
        except CrosscamError as error:
            raise CrosscamError(_describe_disk_failure(directory) or str(error)) from None
        keys = Keys(site if url else PRIVATE_SITE)
        try:
            yield RedisContext(client, keys, SiteClock(client, keys), address, not url, secrets.token_hex(3), directory)
        except RedisError:
            if problem := _describe_disk_failure(directory):
                raise CrosscamError(problem) from None
            raise


def _describe_disk_failure(directory: Path | None) -> str | None:
    return describe_full_disk(directory) if directory and is_disk_full(directory) else None
