"""The options of long-running commands: the console server, the metrics server and the log format."""

from dataclasses import dataclass
from typing import Annotated

import typer

from crosscam.errors import CrosscamError

ListenOption = Annotated[
    str | None, typer.Option("--listen", help="Serve the console on this [HOST:]PORT.", show_default="127.0.0.1:8765")
]
AllowedHostsOption = Annotated[
    list[str] | None, typer.Option("--allow-host", help="A host name that the console accepts; may be repeated.")
]
TrustedProxiesOption = Annotated[
    list[str] | None,
    typer.Option("--trust-proxy", help="The IP address or network of a proxy whose X-Forwarded-For is audited."),
]
MetricsOption = Annotated[
    str | None, typer.Option("--metrics", help="Serve /metrics, /healthz and /readyz on this [HOST:]PORT.")
]
JsonLogsOption = Annotated[bool, typer.Option("--json-logs", help="Log one JSON object per line.")]


@dataclass(frozen=True, kw_only=True)
class ServerOptions:
    has_console: bool = True
    console_address: tuple[str, int] | None = None
    allowed_hosts: tuple[str, ...] = ()
    trusted_proxies: tuple[str, ...] = ()
    metrics_address: tuple[str, int] | None = None


def parse_address(text: str | None) -> tuple[str, int] | None:
    """Parse `[HOST:]PORT` into a host and a port. The default host is the loopback address."""
    if text is None:
        return None
    host, _, port = text.rpartition(":")
    if not (port.isdecimal() and int(port) < 65_536):
        raise CrosscamError(f"'{text}' is not an address: expected PORT or HOST:PORT")
    return host.strip("[]") or "127.0.0.1", int(port)
