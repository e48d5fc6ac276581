"""The options that select a site's data directory, Redis server and site file."""

import os
import pwd
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from crosscam_workers.runtime.site_storage import SiteStorage

DataDirectoryOption = Annotated[
    Path | None,
    typer.Option(
        "--data-dir", envvar="CROSSCAM_DATA", help="The site's data directory.", show_default="~/.local/share/crosscam"
    ),
]
RedisUrlOption = Annotated[
    str | None,
    typer.Option("--redis", envvar="CROSSCAM_REDIS", help="A Redis URL. By default, a private server is started."),
]
ConfigOption = Annotated[
    Path | None, typer.Option("--config", help="The site file. By default, the settings of the last run are used.")
]
SiteNameOption = Annotated[
    str | None, typer.Option("--site", help="The site name on a shared Redis server.", show_default="site")
]


def resolve_site_storage(
    data_directory: Path | None, redis_url: str | None, config_path: Path | None = None, site_name: str | None = None
) -> "SiteStorage":
    from crosscam_workers.runtime.site_storage import SiteStorage

    if not config_path:
        return SiteStorage(data_directory, redis_url, None, site_name)

    from crosscam.config.site import Site
    from crosscam.config.yaml_file import read_settings

    return SiteStorage(data_directory, redis_url, read_settings(config_path, Site), site_name)


def get_audit_actor() -> str:
    """Return the current Unix user as the `actor` of an audit log entry."""
    try:
        return f"user {pwd.getpwuid(os.getuid()).pw_name}"
    except KeyError:  # a container's UID may have no passwd entry
        return f"user {os.getuid()}"
