"""Deleting the expired data in a data directory. It needs neither Redis nor a lease."""

from crosscam.archive.database import Archive
from crosscam.archive.removal import delete_expired_rows, release_free_pages
from crosscam.config.retention import Retention
from crosscam_workers.runtime.audit import AuditLog


def expire_directory(archive: Archive, now: float, retention: Retention | None = None) -> None:
    """Delete expired rows and audit files. `retention` defaults to the stored settings; without any, no row expires."""
    if not retention and (stored_settings := archive.get_metadata("site")):
        retention = Retention.from_json(stored_settings)
    if retention:
        delete_expired_rows(archive, now - retention.archive_seconds)
    release_free_pages(archive)
    AuditLog(archive.directory).delete_expired_files(now)
