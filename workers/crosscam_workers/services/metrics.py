"""Prometheus metrics, liveness and readiness of the roles in this process. They contain no personal data.

The server is the standard library's, so that ingest and matcher processes do not import a web framework.
"""

import contextlib
import socket
import threading
from collections.abc import Iterable, Iterator, Sequence
from socketserver import ThreadingMixIn
from typing import TYPE_CHECKING, Any
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer, make_server
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from prometheus_client import CollectorRegistry, ProcessCollector, make_wsgi_app
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from crosscam.errors import CrosscamError
from crosscam.redis_store.errors import RedisError
from crosscam_workers.runtime.heartbeat import WorkerHeartbeat
from crosscam_workers.runtime.status import read_backlogs

if TYPE_CHECKING:
    from crosscam_workers.ingest.analysis.types import AnalysisStatus
    from crosscam_workers.ingest.role import IngestRole

_GAUGE_NAMES = ("gallery_sightings", "unreviewed_sightings", "buffered")
"""The entries of `WorkerHeartbeat.counts` that can decrease."""


@contextlib.contextmanager
def serve_metrics(
    address: tuple[str, int] | None, heartbeats: Sequence[WorkerHeartbeat], ingest: "IngestRole | None" = None
) -> Iterator[None]:
    """Serve `/metrics`, `/healthz` and `/readyz` at `address` during the block, or nothing if it is None."""
    if not address:
        yield
        return
    registry = CollectorRegistry()
    registry.register(_RoleCollector(heartbeats, ingest))
    ProcessCollector(registry=registry)
    metrics_application = make_wsgi_app(registry)

    def handle_request(environment: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        if environment["PATH_INFO"] == "/metrics":
            return metrics_application(environment, start_response)
        status = "404 Not Found"
        if probe := {"/healthz": _is_alive, "/readyz": _is_ready}.get(environment["PATH_INFO"]):
            status = "200 OK" if all(map(probe, heartbeats)) else "503 Service Unavailable"
        start_response(status, [("Content-Type", "text/plain")])
        return [f"{status}\n".encode()]

    try:
        server = _bind_server(*address, handle_request)
    except OSError as error:
        raise CrosscamError(f"cannot serve metrics on {address[0]}:{address[1]}: {error.strerror}") from None
    with server:
        threading.Thread(target=server.serve_forever, args=[0.1], daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()


def _is_alive(heartbeat: WorkerHeartbeat) -> bool:
    return heartbeat.is_healthy or heartbeat.state == "starting"


def _is_ready(heartbeat: WorkerHeartbeat) -> bool:
    return heartbeat.is_redis_reachable and heartbeat.get_state()[0] in ("active", "standby")


class _RoleCollector(Collector):
    def __init__(self, heartbeats: Sequence[WorkerHeartbeat], ingest: "IngestRole | None") -> None:
        self._heartbeats, self._ingest = heartbeats, ingest

    def collect(self) -> Iterator[Metric]:
        states = (([heartbeat.role, heartbeat.get_state()[0]], 1) for heartbeat in self._heartbeats)
        yield _build_family("role_state", ["role", "state"], states, is_gauge=True)
        for name, value in (count for heartbeat in self._heartbeats for count in list(heartbeat.counts.items())):
            yield _build_family(name, [], [([], value)], is_gauge=name in _GAUGE_NAMES)
        with contextlib.suppress(RedisError):
            backlogs = read_backlogs(self._heartbeats[0].redis_context).items()
            entries = (([stream], backlog["entries"]) for stream, backlog in backlogs)
            yield _build_family("stream_entries", ["stream"], entries, is_gauge=True)
            lags = (([stream], backlog["lag_seconds"]) for stream, backlog in backlogs)
            yield _build_family("stream_lag_seconds", ["stream"], lags, is_gauge=True)
        if self._ingest:
            yield from _collect_ingest_metrics(self._ingest.analyser.get_status())


def _collect_ingest_metrics(status: "AnalysisStatus") -> Iterator[Metric]:
    cameras = [([name], health) for name, health in status.cameras.items()]
    for name, samples, is_gauge in (
        ("frames", [(labels, health.frames) for labels, health in cameras], False),
        ("dropped_frames", [(labels, health.dropped) for labels, health in cameras], False),
        ("damaged_packets", [(labels, health.damaged) for labels, health in cameras], False),
        ("reconnects", [(labels, health.reconnects) for labels, health in cameras], False),
        ("queued_frames", [(labels, health.queued) for labels, health in cameras], True),
        ("camera_up", [(labels, int(health.state == "live")) for labels, health in cameras], True),
    ):
        yield _build_family(name, ["camera"], samples, is_gauge)
    for column, name in enumerate(("stage_seconds", "stage_items")):
        yield _build_family(name, ["stage"], (([stage], totals[column]) for stage, totals in status.stages.items()))


def _build_family(
    name: str, label_names: list[str], samples: Iterable[tuple[list[str], float]], is_gauge: bool = False
) -> Metric:
    family_type = GaugeMetricFamily if is_gauge else CounterMetricFamily
    family = family_type(f"crosscam_{name}", name.replace("_", " "), labels=label_names)
    for label_values, value in samples:
        family.add_metric(label_values, float(value))
    return family


class _Ipv4Server(ThreadingMixIn, WSGIServer):
    daemon_threads = True


class _Ipv6Server(_Ipv4Server):
    address_family = socket.AF_INET6

    def server_bind(self) -> None:
        self.socket.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)  # so that `::` also accepts IPv4
        super().server_bind()


class _UnloggedRequestHandler(WSGIRequestHandler):
    timeout = 10

    def log_message(self, *arguments: Any) -> None:
        pass


def _bind_server(host: str, port: int, application: WSGIApplication) -> WSGIServer:
    """Bind a server. Either wildcard `host` binds both address families, or only IPv4 if IPv6 is unavailable."""
    if host in ("0.0.0.0", "::"):
        host = "::" if socket.has_dualstack_ipv6() else "0.0.0.0"
    families = {family for family, *_ in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)}
    server_type = _Ipv4Server if socket.AF_INET in families else _Ipv6Server
    return make_server(host, port, application, server_type, _UnloggedRequestHandler)
