"""`crosscam run`."""

from pathlib import Path
from typing import Annotated

import typer

from crosscam_workers.cli.logs import configure_logging
from crosscam_workers.cli.output import JsonOption
from crosscam_workers.cli.server_options import (
    AllowedHostsOption,
    JsonLogsOption,
    ListenOption,
    MetricsOption,
    ServerOptions,
    TrustedProxiesOption,
    parse_address,
)
from crosscam_workers.cli.site_options import (
    DetectorOption,
    SiteDeviceOption,
    SiteFileOption,
    SourcesArgument,
    apply_overrides,
    load_site,
)
from crosscam_workers.cli.storage_options import RedisUrlOption

_DATA_DIRECTORY_HELP = (
    "The directory of the archive. By default, recordings are not archived, and live cameras use "
    "~/.local/share/crosscam."
)


def run_pipeline(
    sources: SourcesArgument = None,
    config_path: SiteFileOption = None,
    data_directory: Annotated[
        Path | None, typer.Option("--data-dir", envvar="CROSSCAM_DATA", help=_DATA_DIRECTORY_HELP)
    ] = None,
    redis_url: RedisUrlOption = None,
    export_directory: Annotated[
        Path | None, typer.Option("--export", help="Write MOTChallenge files, events and a summary to this directory.")
    ] = None,
    video_path: Annotated[
        Path | None, typer.Option("--render", help="Write the annotated recordings side by side to this .mp4 file.")
    ] = None,
    device_choice: SiteDeviceOption = None,
    detector_name: DetectorOption = None,
    has_console: Annotated[
        bool, typer.Option("--console/--no-console", help="Serve the console while live cameras run.")
    ] = True,
    console_address: ListenOption = None,
    allowed_hosts: AllowedHostsOption = None,
    trusted_proxies: TrustedProxiesOption = None,
    metrics_address: MetricsOption = None,
    json_logs: JsonLogsOption = False,
    as_json: JsonOption = False,
) -> None:
    """Track people across cameras, until the recordings end or Ctrl-C is pressed."""
    configure_logging(json_logs)
    site = load_site(sources, config_path, device_choice, detector_name)

    from crosscam_workers.cli.site_run import OutputOptions, run_site
    from crosscam_workers.runtime.site_storage import SiteStorage

    servers = ServerOptions(
        has_console=has_console,
        console_address=parse_address(console_address),
        allowed_hosts=tuple(allowed_hosts or ()),
        trusted_proxies=tuple(trusted_proxies or ()),
        metrics_address=parse_address(metrics_address),
    )
    run_site(
        site,
        config_path,
        SiteStorage(data_directory, redis_url, site if config_path else None),
        OutputOptions(export_directory, video_path, as_json),
        servers,
        lambda stored_site: apply_overrides(stored_site, device_choice, detector_name),
    )
