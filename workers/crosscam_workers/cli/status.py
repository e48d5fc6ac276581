"""`crosscam status`."""

import json
from typing import Any

from crosscam_workers.cli.output import JsonOption, print_table, stdout_console
from crosscam_workers.cli.storage_options import (
    ConfigOption,
    DataDirectoryOption,
    RedisUrlOption,
    SiteNameOption,
    resolve_site_storage,
)


def print_status(
    data_directory: DataDirectoryOption = None,
    redis_url: RedisUrlOption = None,
    config_path: ConfigOption = None,
    site_name: SiteNameOption = None,
    as_json: JsonOption = False,
) -> None:
    """Print a site's workers, cameras, stream backlogs and problems."""
    from crosscam_workers.runtime.status import read_site_status

    with resolve_site_storage(data_directory, redis_url, config_path, site_name).open_redis() as redis_context:
        status = read_site_status(redis_context)
    if as_json:
        print(json.dumps(status))
    else:
        _print_status_text(status)


def _print_status_text(status: dict[str, Any]) -> None:
    workers, cameras = status["workers"], status["cameras"]
    if workers:
        print_table(
            ("Worker", "State", "Counts"),
            [(worker["name"], worker["state"], _format_counts(worker["counts"])) for worker in workers],
        )
    if workers and cameras:
        columns = ("name", "state", "frames", "dropped", "damaged", "reconnects")
        print_table(("Camera", *map(str.title, columns[1:])), [[camera[key] for key in columns] for camera in cameras])
    for name, backlog in status["streams"].items():
        stdout_console.print(f"Backlog of {name}: {backlog['entries']} entries, lag {backlog['lag_seconds']:g} s")
    stdout_console.print(
        f"Dead letters: {status['dead_letters']}. Redis memory: {status['redis']['used_bytes'] / 1e6:.0f} MB."
    )
    stdout_console.print("\n".join(f"Problem: {problem}" for problem in status["problems"]) or "No problems.")


def _format_counts(counts: dict[str, float]) -> str:
    return ", ".join(f"{name.replace('_', ' ')} {count:.0f}" for name, count in counts.items() if count)
