"""`crosscam move-redis`."""

from typing import Annotated

import typer

from crosscam.errors import CrosscamError
from crosscam_workers.cli.output import JsonOption, print_report
from crosscam_workers.cli.storage_options import DataDirectoryOption, RedisUrlOption, resolve_site_storage


def move_redis(
    redis_url: RedisUrlOption = None,
    data_directory: DataDirectoryOption = None,
    to_private: Annotated[
        bool, typer.Option("--to-private", help="Move from the --redis server back to a private one.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Move a stopped site to your own Redis server, with its watchlist, gallery, events and alerts."""
    from crosscam_workers.runtime.redis_move import move_site

    if not redis_url:
        raise CrosscamError("pass the URL of your Redis server with --redis")
    directory = resolve_site_storage(data_directory, redis_url, None, None).directory
    print_report({"watches": move_site(directory, redis_url, to_private)}, as_json)
