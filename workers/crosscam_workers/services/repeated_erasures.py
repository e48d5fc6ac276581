"""Erasing people again after a new analysis of the recordings that they were erased from."""

from contextlib import suppress

from crosscam.archive.database import Archive
from crosscam.config.site import Site
from crosscam.errors import NotFoundError
from crosscam_workers.runtime.audit import AuditLog
from crosscam_workers.runtime.redis_context import RedisContext
from crosscam_workers.services.edit_service import EditService
from crosscam_workers.services.supervisor import run_missing_roles


def repeat_erasures(redis_context: RedisContext, archive: Archive, site: Site, identities: set[int]) -> None:
    if not identities:
        return
    with run_missing_roles(redis_context, site, archive) as start_missing_roles:
        edit_service = EditService(redis_context, AuditLog(archive.directory), "repeated run", start_missing_roles)
        for identity in sorted(identities):
            with suppress(NotFoundError):  # its tracklets have been removed as duplicates
                edit_service.erase_person(identity)
