"""A site's data directory and Redis, and the settings stored in them."""

import json
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from platformdirs import user_data_path

from crosscam.archive.database import ARCHIVE_FILE, Archive
from crosscam.archive.disk import borrow_reserve, fill_reserve, is_disk_full
from crosscam.archive.people import is_archive_empty
from crosscam.common.files import create_private_directory, lock_path
from crosscam.common.urls import redact_url
from crosscam.config.retention import Retention, inherit_retention
from crosscam.errors import CrosscamError
from crosscam.redis_store.lease import Lease
from crosscam.redis_store.purging import purge_expired
from crosscam_workers.runtime.audit import AuditLog
from crosscam_workers.runtime.expiry import expire_directory
from crosscam_workers.runtime.locks import has_writers, lock_for_writing
from crosscam_workers.runtime.private_redis import find_snapshot
from crosscam_workers.runtime.redis_context import PRIVATE_SITE, RedisContext, open_redis_context

if TYPE_CHECKING:
    from crosscam.config.site import Site


@dataclass(frozen=True)
class SiteStorage:
    data_dir: Path | None = None
    redis_url: str | None = None
    configured_site: "Site | None" = None
    """The settings from the site file, if one was given."""
    site_name: str | None = None

    @property
    def directory(self) -> Path:
        return self.data_dir or user_data_path("crosscam")

    @cached_property
    def archive(self) -> Archive | None:
        if not (self.directory / ARCHIVE_FILE).exists():
            return None
        with borrow_reserve(self.directory):
            archive = Archive(self.directory)
            archive.get_metadata("id")  # the first read creates the shared-memory file, which needs space
        return archive

    def load_site(
        self, redis_context: RedisContext | None = None, *, is_role: bool = False, reads_directory: bool = True
    ) -> "Site":
        """Return the settings from the site file, or else the stored settings, or else the defaults.

        Retention limits that the site file omits keep their stored values. Only with `is_role`, which is for `run` and
        the roles, can the file shorten them, or reset another section by omitting it.
        """
        from crosscam.config.site import Site

        redis_settings = redis_context.store.read_settings() if redis_context else None
        archive_settings = self.archive.get_metadata("site") if reads_directory and self.archive else None
        if not (redis_settings or archive_settings):
            return self.configured_site or Site.from_stored_json('{"cameras": [{"source": "-"}]}')
        configured = self.configured_site
        site = configured if is_role and configured else Site.from_stored_json(redis_settings or archive_settings or "")
        if configured and not is_role:
            site = site.model_copy(update={name: getattr(configured, name) for name in configured.model_fields_set})
        return inherit_retention(
            site, Retention.from_json(archive_settings or redis_settings), is_role and bool(configured)
        )

    @contextmanager
    def open_writable_archive(
        self, redis_context: RedisContext, site: "Site", *, keeps_cameras: bool = False
    ) -> Iterator[Archive]:
        """Open or create the archive for writing, and store the settings of `site` for later commands.

        With `keeps_cameras`, the stored list of cameras is not changed.
        """
        if self.redis_url and (self.directory / "redis").is_dir():
            raise CrosscamError(
                "this site has its own Redis, with its watchlist: omit --redis, or move it with `crosscam move-redis`"
            )
        with ExitStack() as stack:
            with borrow_reserve(create_private_directory(self.directory)):
                archive = self.archive or Archive(self.directory, create=True)
                stored_settings = archive.get_metadata("site")
                stored_name = json.loads(stored_settings or "{}").get("name", PRIVATE_SITE)
                if stored_name != site.name and not is_archive_empty(archive):
                    raise CrosscamError(
                        f"{self.directory} holds the site '{stored_name}': give '{site.name}' its own --data-dir"
                    )
                stack.enter_context(self._acquire_writer_lock(redis_context, archive))
                if stored_settings and keeps_cameras:
                    site = site.model_copy(update={"cameras": site.from_stored_json(stored_settings).cameras})
                archive.set_metadata("site", site.to_stored_json())
                archive.set_metadata(
                    "clock offset", 0 if redis_context.is_private else redis_context.clock() - time.time()
                )
            expire_directory(archive, redis_context.clock())
            if not is_disk_full(self.directory):
                fill_reserve(self.directory)
                if not redis_context.store.read_lease_holder("matcher"):  # an active matcher stores its own settings
                    redis_context.store.write_settings(site.to_stored_json())
            yield archive

    @contextmanager
    def open_redis(self, *, create: bool = False) -> Iterator[RedisContext]:
        """Delete expired data and yield the site's Redis, starting a private server if necessary."""
        archive = self.archive
        has_private_redis = (self.directory / "redis").is_dir()
        self._expire_archive()
        if not (self.redis_url or has_private_redis) and archive and (address := archive.get_metadata("redis address")):
            raise CrosscamError(f"the site in {self.directory} runs on Redis at {address}: pass that URL with --redis")
        if not (self.redis_url or create or archive or has_private_redis):
            raise CrosscamError(f"no site has run in {self.directory}: pass the site's --data-dir or --redis")
        stored_settings = json.loads((archive and archive.get_metadata("site")) or "{}")
        name = (
            self.site_name
            or (self.configured_site and self.configured_site.name)
            or stored_settings.get("name", PRIVATE_SITE)
        )
        is_purge_due = self._is_purge_due()
        with open_redis_context(
            self.redis_url, name, None if self.redis_url else create_private_directory(self.directory)
        ) as redis_context:
            if is_purge_due:
                self._purge_redis(redis_context)
            yield redis_context

    def delete_expired(self) -> None:
        """Delete expired data as `open_redis` does, for a command that needs no Redis."""
        self._expire_archive()
        if self._is_purge_due():
            with suppress(CrosscamError), self.open_redis():
                pass

    def _read_retention(self, redis_context: RedisContext | None = None) -> Retention:
        archive_settings = self.archive and self.archive.get_metadata("site")
        return Retention.from_json(archive_settings or (redis_context.store.read_settings() if redis_context else None))

    def _expire_archive(self) -> None:
        """Expire a stopped site's archive. A running site does so itself, and may hold the write lock for minutes."""
        if self.archive and not has_writers(self.directory):
            expire_directory(self.archive, time.time() + (self.archive.get_metadata("clock offset") or 0))
        elif not self.archive and self.directory.is_dir():
            AuditLog(self.directory).delete_expired_files(time.time())

    def _is_purge_due(self) -> bool:
        snapshot = None if self.redis_url else find_snapshot(self.directory / "redis")
        if not snapshot:
            return False
        with suppress(FileNotFoundError):  # a running server has just replaced it
            age_seconds = abs(time.time() - snapshot.stat().st_mtime)
            return age_seconds >= self._read_retention().purge_interval_seconds
        return False

    def _purge_redis(self, redis_context: RedisContext) -> None:
        """Purge under the archiver's lease, which prevents concurrent purges. An active archiver does this itself."""
        lease = Lease(redis_context.client, redis_context.keys, "archivist", f"purge/{redis_context.owner}")
        if not is_disk_full(self.directory) and lease.acquire():
            purge_expired(
                redis_context.client,
                redis_context.keys,
                self._read_retention(redis_context),
                redis_context.clock.get_trim_time(),
            )
            lease.release()

    @contextmanager
    def _acquire_writer_lock(self, redis_context: RedisContext, archive: Archive) -> Iterator[None]:
        """Take the writer lock. Concurrent writers of one archive must allocate identities from the same Redis."""
        address, origin_key = self.redis_url and redact_url(self.redis_url), redis_context.store.read_origin()
        with ExitStack() as stack:
            with lock_path(self.directory):
                stored_address = archive.get_metadata("redis address")
                is_same_redis = address == stored_address or (
                    origin_key and origin_key == archive.get_metadata("redis")
                )
                conflict = None if is_same_redis else f"a command that uses Redis at {stored_address}"
                stack.enter_context(lock_for_writing(self.directory, conflict))
                archive.set_metadata("redis address", address)
            yield
