"""The archiver's periodic work: expiry, the size limit, and purging expired data from the files on disk."""

import logging
import math
import shutil
import time
from contextlib import suppress
from pathlib import Path

from crosscam.archive import removal
from crosscam.archive.database import Archive
from crosscam.archive.disk import borrow_reserve, fill_reserve, get_min_free_bytes, get_reserve_size, is_disk_full
from crosscam.config.retention import Retention
from crosscam.config.site import Site
from crosscam.redis_store.errors import RedisError
from crosscam.redis_store.purging import purge_deleted, purge_expired, rewrite_files
from crosscam_workers.runtime.expiry import expire_directory
from crosscam_workers.runtime.heartbeat import WorkerHeartbeat
from crosscam_workers.runtime.private_redis import find_snapshot, is_server_responding

log = logging.getLogger("crosscam.archivist")
_CHECK_INTERVAL_SECONDS, _RETRY_INTERVAL_SECONDS = 1, 60
_REDIS_RESTART_TIMEOUT_SECONDS = 2
_SIZE_WARNING_INTERVAL_SECONDS = 3600
_SIZE_PROBLEM = "the archive is at its size limit, so appearances are deleted before archive.days"


class ArchiveMaintenance:
    """Each method does nothing unless its work is due, so it can be called for every batch."""

    def __init__(self, heartbeat: WorkerHeartbeat, archive: Archive, site: Site) -> None:
        self._heartbeat, self._redis_context = heartbeat, heartbeat.redis_context
        self._archive, self._site = archive, site
        self._last_run_times: dict[str, float] = {}
        self._reported_evictions = heartbeat.counts.setdefault("evicted_sightings", 0)

    def maintain_disk(self) -> None:
        """Apply retention and the size limit. This needs no lease, and works while a full disk has stopped Redis."""
        if not self._is_due("disk", _CHECK_INTERVAL_SECONDS):
            return
        archive, retention = self._archive, self._read_retention()
        if self._is_due("expiry", _RETRY_INTERVAL_SECONDS) or is_disk_full(archive.directory):
            expire_directory(archive, self._redis_context.clock(), retention)
            if not is_disk_full(archive.directory):
                fill_reserve(archive.directory)
        if evicted_count := removal.evict_oldest(archive, removal.get_size_limit(archive, retention.max_gigabytes)):
            self._heartbeat.counts["evicted_sightings"] += evicted_count
            if self._is_due("size warning", _SIZE_WARNING_INTERVAL_SECONDS):
                log.warning(_SIZE_PROBLEM)
        if self._redis_context.directory:
            with suppress(FileNotFoundError, RedisError):  # a rewrite replaces the files, and Redis may be down
                self._shrink_append_only_file(self._redis_context.directory)

    def maintain_redis(self) -> None:
        """Report evictions and purge Redis's files. The caller must hold the archiver's lease."""
        if not self._is_due("redis", _CHECK_INTERVAL_SECONDS):
            return
        client, keys, store = self._redis_context.client, self._redis_context.keys, self._redis_context.store
        now, retention = self._redis_context.clock.get_trim_time(), self._read_retention()
        if (evicted_count := self._heartbeat.counts["evicted_sightings"]) > self._reported_evictions:
            store.write_limit_report("archive", _SIZE_PROBLEM)
            self._reported_evictions = evicted_count
        purge_time = store.read_purge_time()
        if purge_time is None:
            store.write_purge_time(now)
        elif abs(now - purge_time) >= retention.purge_interval_seconds and self._is_due(
            "purge", _RETRY_INTERVAL_SECONDS
        ):
            # Zero marks an erasure whose purge has not succeeded yet.
            is_purged = purge_expired(client, keys, retention, now) if purge_time else purge_deleted(client, keys, now)
            if is_purged:
                del self._last_run_times["purge"]

    def retry_archive_rewrite(self) -> None:
        """Complete an erasure or a migration whose VACUUM had too little disk space."""
        if self._is_due("rewrite", _RETRY_INTERVAL_SECONDS) and self._archive.get_metadata("needs rewrite"):
            removal.vacuum_archive(self._archive)

    def finish(self) -> None:
        self._last_run_times.pop("disk", None)
        self.maintain_disk()
        if self._redis_context.is_private:
            rewrite_files(self._redis_context.client)  # its append-only file still contains every published crop

    def _shrink_append_only_file(self, directory: Path) -> None:
        """Rewrite the private Redis's append-only file if disk space is low. Redis itself waits until it is 64 MB."""
        if not (snapshot := find_snapshot(directory / "redis")):
            return
        snapshot_bytes = snapshot.stat().st_size
        log_bytes = sum(path.stat().st_size for path in snapshot.parent.glob("*.aof"))
        free_bytes, reserve_bytes = shutil.disk_usage(directory).free, get_reserve_size(directory)
        is_space_low = free_bytes < 2 * (get_min_free_bytes(directory) + snapshot_bytes) + log_bytes
        if is_space_low and log_bytes > reserve_bytes // 4 and snapshot_bytes < free_bytes + reserve_bytes:
            with borrow_reserve(directory):
                deadline = time.monotonic() + _REDIS_RESTART_TIMEOUT_SECONDS
                while not is_server_responding(directory / "redis" / "redis.sock") and time.monotonic() < deadline:
                    time.sleep(0.05)
                rewrite_files(self._redis_context.client)

    def _read_retention(self) -> Retention:
        """Prefer the stored settings, since another command may have changed them after this process started."""
        stored_settings = self._archive.get_metadata("site")
        return Retention.from_json(stored_settings) if stored_settings else Retention.from_site(self._site)

    def _is_due(self, task: str, interval_seconds: float) -> bool:
        now = self._redis_context.clock()
        if is_due := abs(now - self._last_run_times.get(task, -math.inf)) >= interval_seconds:
            self._last_run_times[task] = now
        return is_due
