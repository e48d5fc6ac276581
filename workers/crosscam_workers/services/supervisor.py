"""Running the matcher and archiver roles as threads of this process."""

import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache, partial
from pathlib import Path

from crosscam.archive.database import Archive
from crosscam.config.site import Site
from crosscam_workers.archiver.maintenance import ArchiveMaintenance
from crosscam_workers.archiver.role import ArchiverSession
from crosscam_workers.matcher.role import MatcherJob, MatcherSession
from crosscam_workers.runtime.heartbeat import FAILED, WorkerHeartbeat
from crosscam_workers.runtime.lazy_models import LazyModels
from crosscam_workers.runtime.leader_election import run_as_leader, wait_for_lease
from crosscam_workers.runtime.numbering import synchronise_numbering
from crosscam_workers.runtime.redis_context import RedisContext


class Supervisor(ExitStack):
    """Roles stop in reverse order of starting, so start each consumer before its producer: the archiver first."""

    def __init__(self, redis_context: RedisContext, models: LazyModels, stop: threading.Event) -> None:
        super().__init__()
        self._redis_context, self._models, self.stop = redis_context, models, stop
        self.heartbeats: list[WorkerHeartbeat] = []

    def has_failed(self) -> bool:
        return any(heartbeat.state == FAILED for heartbeat in self.heartbeats)

    def start_archiver(self, archive: Archive, site: Site, is_single_attempt: bool = False) -> None:
        redis_context, heartbeat = self._redis_context, self._create_heartbeat("archivist")
        heartbeat.enable_stall_check(allows_long_steps=True)
        if not _is_site_archive(redis_context, archive):
            # Two archives would each receive part of the journal, and an erasure would reach only one.
            wait_for_lease(redis_context, "archivist")
        # This must precede the first identity that a matcher in this process allocates.
        synchronise_numbering(archive, redis_context.client, redis_context.keys)
        maintenance = ArchiveMaintenance(heartbeat, archive, site)
        create_session = partial(ArchiverSession, heartbeat, archive, site, self._models, maintenance=maintenance)
        self.enter_context(
            run_as_leader(
                heartbeat, create_session, self.stop, fail_fast=is_single_attempt, on_attempt=maintenance.maintain_disk
            )
        )

    def start_matcher(self, job: MatcherJob) -> None:
        self.enter_context(self.run_matcher(job))

    def run_matcher(self, job: MatcherJob, is_exclusive: bool = False) -> AbstractContextManager[None]:
        """Run a matcher during the block. If another is active, stand by, or with `is_exclusive`, raise an error."""
        heartbeat = self._create_heartbeat("matcher")
        if not job.is_replay:  # a replay waits for reclustering, however long it takes
            heartbeat.enable_stall_check()
        create_session = partial(MatcherSession, heartbeat, job)
        return run_as_leader(heartbeat, create_session, self.stop, fail_fast=job.is_replay, is_exclusive=is_exclusive)

    def _create_heartbeat(self, role: str) -> WorkerHeartbeat:
        self.heartbeats.append(WorkerHeartbeat(self._redis_context, role, self._models.tag))
        return self.heartbeats[-1]


@contextmanager
def run_missing_roles(redis_context: RedisContext, site: Site, archive: Archive | None) -> Iterator[Callable[[], None]]:
    """Run the matcher and the archiver during the block, if no other process holds their leases.

    Yield a function that checks again, since the process that runs them may exit at any time. `archive` is written
    only if it is the site's own. A site that never had an archive gets a temporary one.
    """
    store, started_roles = redis_context.store, set[str]()
    get_models = cache(partial(LazyModels, site))

    def claim_missing_role(role: str) -> Supervisor | None:
        if role in started_roles or store.read_lease_holder(role):
            return None
        started_roles.add(role)
        return stack.enter_context(Supervisor(redis_context, get_models(), threading.Event()))

    def start_missing_roles() -> None:
        if archive and (redis_context.is_private or _is_site_archive(redis_context, archive)):
            if supervisor := claim_missing_role("archivist"):
                supervisor.start_archiver(archive, site)
        elif not store.read_archive_id() and (supervisor := claim_missing_role("archivist")):
            supervisor.callback(store.delete_archive_id)
            temporary_directory = Path(supervisor.enter_context(tempfile.TemporaryDirectory()))
            supervisor.start_archiver(Archive(temporary_directory, create=True), site)
        if supervisor := claim_missing_role("matcher"):
            supervisor.start_matcher(MatcherJob(lambda: site, get_models(), is_temporary=True))

    with ExitStack() as stack:
        start_missing_roles()
        yield start_missing_roles


def _is_site_archive(redis_context: RedisContext, archive: Archive) -> bool:
    """Return False if a different archive consumes the site's journal."""
    return redis_context.store.read_archive_id() in (None, archive.get_metadata("id"))
