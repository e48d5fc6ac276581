"""`crosscam ingest`, `matcher` and `console`: the roles as separate processes."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from crosscam_workers.cli.logs import configure_logging
from crosscam_workers.cli.server_options import (
    AllowedHostsOption,
    JsonLogsOption,
    ListenOption,
    MetricsOption,
    TrustedProxiesOption,
    parse_address,
)
from crosscam_workers.cli.site_options import SiteDeviceOption, load_site
from crosscam_workers.cli.storage_options import (
    ConfigOption,
    DataDirectoryOption,
    RedisUrlOption,
    SiteNameOption,
    resolve_site_storage,
)
from crosscam_workers.runtime.signals import set_event_on_signals

if TYPE_CHECKING:
    from crosscam_workers.runtime.redis_context import RedisContext
    from crosscam_workers.runtime.site_storage import SiteStorage

log = logging.getLogger("crosscam.roles")
RequiredConfigOption = Annotated[Path, typer.Option("--config", help="The site file. It is reloaded when it changes.")]


def run_ingest(
    config_path: RequiredConfigOption,
    redis_url: RedisUrlOption = None,
    data_directory: DataDirectoryOption = None,
    device_choice: SiteDeviceOption = None,
    metrics_address: MetricsOption = None,
    json_logs: JsonLogsOption = False,
    keeps_running: Annotated[
        bool, typer.Option("--keep-running", help="Do not exit when a site of recordings has been played.")
    ] = False,
) -> None:
    """Process this worker's subset of the site's cameras, and send the observations to the matcher."""
    from crosscam.inference.device import choose_device
    from crosscam_workers.ingest.analysis.startup import start_analyser
    from crosscam_workers.ingest.role import IngestRole
    from crosscam_workers.offline.replay import check_no_replay_running
    from crosscam_workers.runtime.heartbeat import WorkerHeartbeat
    from crosscam_workers.runtime.site_file import SiteFile
    from crosscam_workers.runtime.site_storage import SiteStorage
    from crosscam_workers.services.metrics import serve_metrics

    site, metrics_endpoint = load_site(None, config_path, device_choice, None), parse_address(metrics_address)
    storage = SiteStorage(data_directory, redis_url, site)
    with _open_role_context(storage, json_logs) as (redis_context, stop):
        site, device = storage.load_site(redis_context, is_role=True), choose_device(site.device)
        with start_analyser(site, device, len(site.cameras), is_live=True) as analyser:
            heartbeat = WorkerHeartbeat(redis_context, "ingest", analyser.summary.embedder_tag)
            ingest = IngestRole(heartbeat, SiteFile(site, config_path), analyser, stop)
            with serve_metrics(metrics_endpoint, [heartbeat], ingest):
                check_no_replay_running(redis_context)
                log.info("%s: started on %s", heartbeat.name, device)
                ingest.serve(keeps_running)


def run_matcher(
    config_path: RequiredConfigOption,
    redis_url: RedisUrlOption = None,
    data_directory: DataDirectoryOption = None,
    metrics_address: MetricsOption = None,
    json_logs: JsonLogsOption = False,
) -> None:
    """Assign identities and raise alerts, or stand by while another matcher is active."""
    from crosscam_workers.matcher.process_setup import dedicate_process
    from crosscam_workers.matcher.role import MatcherJob
    from crosscam_workers.runtime.lazy_models import LazyModels
    from crosscam_workers.runtime.site_file import SiteFile
    from crosscam_workers.runtime.site_storage import SiteStorage
    from crosscam_workers.services.metrics import serve_metrics
    from crosscam_workers.services.supervisor import Supervisor

    site, metrics_endpoint = load_site(None, config_path, None, None), parse_address(metrics_address)
    models = LazyModels(site)
    storage = SiteStorage(data_directory, redis_url, site)
    with (
        _open_role_context(storage, json_logs) as (redis_context, stop),
        Supervisor(redis_context, models, stop) as supervisor,
    ):
        supervisor.start_matcher(
            MatcherJob(SiteFile(storage.load_site(redis_context, is_role=True), config_path), models)
        )
        dedicate_process(supervisor.heartbeats[0])
        supervisor.enter_context(serve_metrics(metrics_endpoint, supervisor.heartbeats))
        log.info("%s: started", supervisor.heartbeats[0].name)
        stop.wait()


def run_console(
    config_path: ConfigOption = None,
    redis_url: RedisUrlOption = None,
    data_directory: DataDirectoryOption = None,
    site_name: SiteNameOption = None,
    console_address: ListenOption = None,
    allowed_hosts: AllowedHostsOption = None,
    trusted_proxies: TrustedProxiesOption = None,
    metrics_address: MetricsOption = None,
    json_logs: JsonLogsOption = False,
) -> None:
    """Write the archive, and serve the console and its HTTP API."""
    from threadpoolctl import threadpool_limits

    from crosscam_workers.console.backend import ConsoleBackend
    from crosscam_workers.console.server import serve_console
    from crosscam_workers.runtime.lazy_models import LazyModels
    from crosscam_workers.services.metrics import serve_metrics
    from crosscam_workers.services.supervisor import Supervisor

    storage = resolve_site_storage(data_directory, redis_url, config_path, site_name)
    console_endpoint, metrics_endpoint = parse_address(console_address), parse_address(metrics_address)
    threadpool_limits(1, "blas")
    with _open_role_context(storage, json_logs) as (redis_context, stop):
        site = storage.load_site(redis_context, is_role=True)
        models = LazyModels(site)
        with (
            storage.open_writable_archive(redis_context, site) as archive,
            Supervisor(redis_context, models, stop) as supervisor,
        ):
            supervisor.start_archiver(archive, site)
            supervisor.enter_context(serve_metrics(metrics_endpoint, supervisor.heartbeats))
            backend = ConsoleBackend(redis_context, archive, site, models)
            url = supervisor.enter_context(
                serve_console(backend, console_endpoint, allowed_hosts or (), trusted_proxies or ())
            )
            log.info("Console: %s", url)
            stop.wait()


@contextmanager
def _open_role_context(storage: "SiteStorage", json_logs: bool) -> Iterator[tuple["RedisContext", threading.Event]]:
    """Yield the Redis context, and an event that SIGINT or SIGTERM sets."""
    configure_logging(json_logs)
    stop = threading.Event()
    with storage.open_redis(create=True) as redis_context, set_event_on_signals(stop):
        yield redis_context, stop
