"""The services that the console's routes use, and their FastAPI dependencies."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from fastapi import Depends, Request

from crosscam.archive.database import Archive
from crosscam.config.site import Site
from crosscam_workers.console.previews import PreviewCache
from crosscam_workers.runtime.audit import AuditLog
from crosscam_workers.runtime.lazy_models import LazyModels
from crosscam_workers.runtime.redis_context import RedisContext
from crosscam_workers.services.edit_service import EditService
from crosscam_workers.services.search_service import SearchService
from crosscam_workers.services.supervisor import run_missing_roles


class ConsoleBackend:
    def __init__(self, redis_context: RedisContext, archive: Archive, site: Site, models: LazyModels) -> None:
        self.redis_context, self.archive, self.site, self.models = redis_context, archive, site, models
        self.search_service = SearchService(archive, site, models)
        self.audit_log = AuditLog(archive.directory)
        self.previews = PreviewCache(redis_context)
        self.decode_semaphore = threading.Semaphore(2)
        """Limits concurrent decoding: an image of the maximum size takes 200 MB."""
        self._correction_lock = threading.Lock()

    def create_edit_service(self, actor: str) -> EditService:
        return EditService(self.redis_context, self.audit_log, actor)

    @contextmanager
    def open_correction_service(self, actor: str) -> Iterator[EditService]:
        """Yield an `EditService` for one correction at a time. It starts the roles of a site that is not running."""
        with self._correction_lock, run_missing_roles(self.redis_context, self.site, None) as start_missing_roles:
            yield EditService(self.redis_context, self.audit_log, actor, start_missing_roles)


async def _get_backend(request: Request) -> ConsoleBackend:
    return request.app.state.backend


async def _get_actor(request: Request) -> str:
    return f"console {request.client.host if request.client else 'client'}"


BackendDependency = Annotated[ConsoleBackend, Depends(_get_backend)]
ActorDependency = Annotated[str, Depends(_get_actor)]
