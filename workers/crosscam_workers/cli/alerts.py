"""`crosscam alerts`."""

import contextlib
import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from crosscam_workers.cli.output import JsonOption, stderr_console, stdout_console
from crosscam_workers.cli.storage_options import (
    ConfigOption,
    DataDirectoryOption,
    RedisUrlOption,
    SiteNameOption,
    resolve_site_storage,
)
from crosscam_workers.cli.times import format_time

if TYPE_CHECKING:
    from crosscam.client import Alert, Gap, Subscription

_TRIGGER_VERBS = {"watched": "appeared in", "enters": "entered", "stays": "is staying in", "moves": "moved to"}


def print_alerts(
    subscriber_name: Annotated[
        str | None, typer.Option("--name", help="A subscriber name. Resume after the last alert printed under it.")
    ] = None,
    follow: Annotated[
        bool,
        typer.Option("--follow/--no-follow", help="Wait for new alerts after the stored ones. Ignored with --json."),
    ] = True,
    as_json_lines: Annotated[bool, typer.Option("--lines", help="Print each alert as a line of JSON.")] = False,
    data_directory: DataDirectoryOption = None,
    redis_url: RedisUrlOption = None,
    config_path: ConfigOption = None,
    site_name: SiteNameOption = None,
    as_json: JsonOption = False,
) -> None:
    """Print the stored alerts, and then new ones until Ctrl-C is pressed."""
    from crosscam.client import Gap, Subscription

    alert_dicts = []
    with (
        resolve_site_storage(data_directory, redis_url, config_path, site_name).open_redis() as redis_context,
        Subscription(redis_context.url, subscriber_name, site=redis_context.keys.site) as subscription,
        contextlib.suppress(KeyboardInterrupt),
    ):
        for alert in subscription if follow and not as_json else _iterate_stored_alerts(subscription):
            if isinstance(alert, Gap):
                stderr_console.print(f"Alerts {alert.first} to {alert.last} have expired or been erased.")
                continue
            if as_json:
                alert_dicts.append(alert.to_dict())
            elif as_json_lines:
                print(alert.to_json(), flush=True)
            else:
                stdout_console.print(_format_alert(alert))
            subscription.acknowledge(alert)
    if as_json:
        print(json.dumps(alert_dicts))


def _iterate_stored_alerts(subscription: "Subscription") -> Iterator["Alert | Gap"]:
    while items := list(subscription.poll(wait=False)):
        yield from items


def _format_alert(alert: "Alert") -> str:
    person = f"{alert.label} (person {alert.identity})" if alert.label else f"person {alert.identity}"
    if alert.when == "forget":
        description = f"person {', '.join(map(str, alert.erased_identities))} has been erased; delete your copies"
    elif alert.withdraws:
        description = f"alert {alert.withdraws} is withdrawn"
    elif alert.when == "silent":
        description = f"{alert.camera} is silent [{alert.id}]"
    else:
        description = (
            f"{person} {_TRIGGER_VERBS[alert.when]} {alert.camera}, confidence {alert.confidence:.2f} [{alert.id}]"
        )
    return f"{format_time(alert.time)} {alert.rule}: {description}"
