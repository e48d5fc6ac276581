"""Moving a stopped site between its private Redis and the operator's server."""

import json
import shutil
from contextlib import ExitStack
from pathlib import Path

from crosscam.archive.database import Archive
from crosscam.common.urls import redact_url
from crosscam.errors import CrosscamError
from crosscam.redis_store.connection import open_connection
from crosscam.redis_store.keys import Keys
from crosscam.redis_store.purging import rewrite_files
from crosscam.redis_store.transfer import copy_site_data, delete_site_data, has_site_data
from crosscam.redis_store.watchlist import Watchlist
from crosscam.redis_store.worker_reports import read_workers
from crosscam_workers.runtime.locks import lock_for_run, lock_for_writing
from crosscam_workers.runtime.private_redis import start_private_redis
from crosscam_workers.runtime.redis_context import PRIVATE_SITE, RedisContext, open_redis_context

_STAGING_NAME = "redis.moving"
"""The private server's directory while it is written or deleted. A rename completes a move atomically."""


def move_site(directory: Path, url: str, to_private: bool) -> int:
    """Move the site's data to the server at `url`, or from it, and return the number of watches.

    The source is deleted only after the copy is complete, so an interrupted move can be repeated.
    """
    archive = Archive(directory)
    name = json.loads(archive.get_metadata("site") or "{}").get("name", PRIVATE_SITE)
    with lock_for_run(directory), lock_for_writing(directory, f"another command on {directory}"):
        shutil.rmtree(directory / _STAGING_NAME, ignore_errors=True)
        if (directory / "redis").is_dir() == to_private:
            current = "its private Redis" if to_private else f"Redis at {archive.get_metadata('redis address')}"
            raise CrosscamError(f"the site in {directory} already runs on {current}")
        return (_move_to_private if to_private else _move_to_server)(archive, url, name)


def _move_to_server(archive: Archive, url: str, name: str) -> int:
    directory = archive.directory
    with open_redis_context(None, name, directory) as source, open_redis_context(url, name, None) as target:
        _check_stopped(source)
        _check_stopped(target)
        origin_key = source.store.ensure_origin()
        if has_site_data(target.client, target.keys) and target.store.read_origin() != origin_key:
            raise CrosscamError(f"Redis at {redact_url(url)} already holds another site named '{name}'")
        delete_site_data(target.client, target.keys)
        copy_site_data(source.client, source.keys, target.client, target.keys)
        watch_count = len(Watchlist(target.client, target.keys).list_watches())
    archive.set_metadata("redis address", redact_url(url))
    shutil.rmtree((directory / "redis").rename(directory / _STAGING_NAME))
    return watch_count


def _move_to_private(archive: Archive, url: str, name: str) -> int:
    staging_directory, keys = archive.directory / _STAGING_NAME, Keys(PRIVATE_SITE)
    with open_redis_context(url, name, None) as source:
        _check_stopped(source)
        is_stored_address = redact_url(url) == archive.get_metadata("redis address")
        if not (is_stored_address or source.store.read_origin() == archive.get_metadata("redis")):
            raise CrosscamError(f"Redis at {redact_url(url)} does not hold the site in {archive.directory}")
        with ExitStack() as stack:
            client = stack.enter_context(open_connection(stack.enter_context(start_private_redis(staging_directory))))
            copy_site_data(source.client, source.keys, client, keys)
            watch_count = len(Watchlist(client, keys).list_watches())
        staging_directory.rename(archive.directory / "redis")
        archive.set_metadata("redis address", None)
        delete_site_data(source.client, source.keys)
        rewrite_files(source.client)
    return watch_count


def _check_stopped(redis_context: RedisContext) -> None:
    for worker in read_workers(redis_context.client, redis_context.keys, redis_context.clock()):
        raise CrosscamError(f"the site is running, as {worker.name}: stop all of its workers before the move")
