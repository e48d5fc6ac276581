"""Running all roles of a site in one process."""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from crosscam.archive.database import Archive
from crosscam.common.urls import redact_url
from crosscam.errors import CrosscamError
from crosscam.messages.types import Event
from crosscam.redis_store.errors import RedisError
from crosscam.video.frame import FrameReader
from crosscam_workers.cli.server_options import ServerOptions
from crosscam_workers.ingest.analysis.startup import get_shared_models
from crosscam_workers.ingest.role import IngestRole
from crosscam_workers.matcher.role import MatcherJob
from crosscam_workers.offline.replay import ArchivedReplay, claim_site_for_replay
from crosscam_workers.runtime.lazy_models import LazyModels
from crosscam_workers.runtime.redis_context import RedisContext
from crosscam_workers.services.metrics import serve_metrics
from crosscam_workers.services.repeated_erasures import repeat_erasures
from crosscam_workers.services.supervisor import Supervisor

log = logging.getLogger("crosscam.run")


@dataclass(frozen=True)
class RunOutcome:
    elapsed_seconds: float
    """From the first frame read to the last event."""
    footage_seconds: float
    dropped_frame_counts: dict[str, int]
    recording_problems: dict[str, str]
    was_stopped: bool
    failure: BaseException | None
    """The error that ended the run. It is returned instead of raised, so that partial results can be saved."""


def run_all_roles(
    ingest: IngestRole,
    recordings: Sequence[FrameReader] | None,
    archive: Archive | None,
    servers: ServerOptions,
    on_events: Callable[[list[Event]], None],
) -> RunOutcome:
    """Replay `recordings`, or process the live cameras if it is None, and then drain the pending work."""
    redis_context, site, stop = ingest.heartbeat.redis_context, ingest.get_site(), ingest.stop
    models, is_replay = get_shared_models(site, ingest.analyser), recordings is not None
    failure: BaseException | None = None
    start_time, end_time, was_stopped = 0.0, None, False
    try:
        with Supervisor(redis_context, models, stop) as supervisor:
            supervisor.heartbeats.append(ingest.heartbeat)
            if archive:
                supervisor.start_archiver(archive, site, is_single_attempt=is_replay)
            if is_replay:
                claim_site_for_replay(redis_context)
            if is_replay and (redis_context.store.count_work_entries() or redis_context.store.count_pending_commands()):
                drain_job = MatcherJob(ingest.get_site, models, is_archived=archive is not None, is_temporary=True)
                _drain_previous_run(supervisor, redis_context, drain_job)
            if archive and servers.has_console and not is_replay:
                _start_console(supervisor, ingest, archive, models, servers)
            supervisor.enter_context(serve_metrics(servers.metrics_address, supervisor.heartbeats, ingest))
            job = MatcherJob(ingest.get_site, models, is_replay, archive is not None, on_events)
            with supervisor.run_matcher(job, is_exclusive=True):
                archived_replay = (
                    ArchivedReplay(redis_context, archive, site.cameras, supervisor.has_failed, stop)
                    if archive and is_replay
                    else None
                )
                start_time = time.perf_counter()
                if recordings is None:
                    ingest.serve()
                else:
                    ingest.replay(recordings, archived_replay.add_frames if archived_replay else None)
                was_stopped = ingest.was_stopped
            end_time = time.perf_counter()
            if archive and archived_replay:
                is_complete = not (was_stopped or ingest.analyser.get_status().failures)
                repeat_erasures(redis_context, archive, site, archived_replay.finalise(is_complete))
    except RedisError as error:
        failure = CrosscamError(redis_context.describe_failure(error, f"Redis at {redact_url(redis_context.url)}"))
    except Exception as error:
        failure = error
    if not ingest.has_started:
        raise failure or AssertionError
    elapsed_seconds, status = (end_time or time.perf_counter()) - start_time, ingest.analyser.get_status()
    recording_problems = {
        name: health.problem for name, health in status.cameras.items() if health.problem and is_replay
    }
    dropped_frame_counts = {name: health.dropped for name, health in status.cameras.items()}
    failure = failure or next(map(CrosscamError, status.failures.values()), None)
    return RunOutcome(
        elapsed_seconds, status.footage_seconds, dropped_frame_counts, recording_problems, was_stopped, failure
    )


def _drain_previous_run(supervisor: Supervisor, redis_context: RedisContext, job: MatcherJob) -> None:
    """Process the entries that a killed run left in the work stream, to keep them out of this run's results."""
    with supervisor.run_matcher(job, is_exclusive=True):
        while redis_context.store.count_work_entries() and not supervisor.stop.wait(0.02):
            pass


def _start_console(
    supervisor: Supervisor, ingest: IngestRole, archive: Archive, models: LazyModels, servers: ServerOptions
) -> None:
    from crosscam_workers.console.backend import ConsoleBackend
    from crosscam_workers.console.server import serve_console

    backend = ConsoleBackend(ingest.heartbeat.redis_context, archive, ingest.get_site(), models)
    console = serve_console(backend, servers.console_address, servers.allowed_hosts, servers.trusted_proxies)
    log.info("Console: %s", supervisor.enter_context(console))
