"""The console's FastAPI application, and the threads that serve it."""

import contextlib
import ipaddress
import logging
import os
import socket
import sys
import threading
from collections.abc import Collection, Iterator
from urllib.parse import quote

import uvicorn
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from crosscam.archive.errors import ArchiveOperationalError
from crosscam.errors import CrosscamError, NotFoundError
from crosscam.redis_store.errors import RedisError
from crosscam.search.query_images import TooLargeError
from crosscam_workers.console import people_routes, search_routes, site_routes
from crosscam_workers.console.auth import STATIC_DIRECTORY, TOKEN_FILENAME, AuthMiddleware, load_or_create_token
from crosscam_workers.console.backend import ConsoleBackend
from crosscam_workers.services.edit_service import CommandPendingError
from crosscam_workers.services.search_service import MultiplePeopleError

log = logging.getLogger("crosscam.console")
DEFAULT_ADDRESS = "127.0.0.1", 8765
_ERROR_STATUS_CODES = {NotFoundError: 404, TooLargeError: 413, MultiplePeopleError: 409, CommandPendingError: 504}
_INDEX_REFRESH_SECONDS = 2


def create_app(backend: ConsoleBackend, token: str, allowed_hosts: Collection[str]) -> AuthMiddleware:
    app = FastAPI(title="Crosscam", version="1", openapi_url="/api/openapi.json", docs_url=None, redoc_url=None)
    app.state.backend = backend
    for routes in (site_routes, people_routes, search_routes):
        app.include_router(routes.router, prefix="/api")
    app.mount("/", StaticFiles(directory=STATIC_DIRECTORY, html=True))
    for error_type in (
        CrosscamError,
        RequestValidationError,
        HTTPException,
        RedisError,
        ArchiveOperationalError,
        OSError,
    ):
        app.add_exception_handler(error_type, _handle_error)
    return AuthMiddleware(app, token, allowed_hosts)


def _handle_error(request: Request, error: Exception) -> JSONResponse:
    status_code, message = _ERROR_STATUS_CODES.get(type(error), 400), str(error)
    if isinstance(error, RequestValidationError):  # FastAPI's default response would echo the whole upload
        message = "; ".join(f"{'.'.join(map(str, detail['loc']))}: {detail['msg']}" for detail in error.errors()[:5])
    elif isinstance(error, HTTPException):
        status_code, message = error.status_code, error.detail
    elif isinstance(error, RedisError):
        backend: ConsoleBackend = request.app.state.backend
        status_code, message = 503, backend.redis_context.describe_failure(error)
    elif not isinstance(error, CrosscamError):
        status_code, message = 503, f"cannot use the data directory: {error}"
    boxes = {"boxes": error.boxes} if isinstance(error, MultiplePeopleError) else {}
    return JSONResponse({"error": message.encode(errors="replace").decode(), **boxes}, status_code)


@contextlib.contextmanager
def serve_console(
    backend: ConsoleBackend,
    address: tuple[str, int] | None,
    allowed_hosts: Collection[str] = (),
    trusted_proxies: Collection[str] = (),
) -> Iterator[str]:
    """Serve the console in background threads, and yield its URL.

    If `address` is None, it binds `DEFAULT_ADDRESS`, or a free loopback port if that is in use.
    `X-Forwarded-For` is honoured only on connections from the addresses or networks in `trusted_proxies`.
    """
    networks = list(map(_parse_network, trusted_proxies))
    token, stop = load_or_create_token(backend.archive.directory), threading.Event()
    with _create_listener(address) as listener:
        # Accepted sockets inherit TCP_NODELAY. Without it, each response body waits 40 ms for the headers' ACK.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        host, port = listener.getsockname()[:2]
        host = "localhost" if host in ("0.0.0.0", "::") else host
        app = create_app(backend, token, [host, *allowed_hosts])
        config = uvicorn.Config(
            app,
            log_config=None,
            access_log=False,
            lifespan="off",
            ws="none",
            timeout_graceful_shutdown=2,
            proxy_headers=bool(networks),
            forwarded_allow_ips=networks,
        )
        server = uvicorn.Server(config)
        threads = [
            threading.Thread(target=server.run, args=[[listener]], name="console"),
            threading.Thread(target=backend.previews.run, args=[stop], name="previews"),
            threading.Thread(target=_refresh_index_periodically, args=[backend, stop], name="index"),
        ]
        for thread in threads:
            thread.start()
        try:
            yield f"http://{f'[{host}]' if ':' in host else host}:{port}/{_format_login_suffix(backend, token)}"
        finally:
            server.should_exit = True
            stop.set()
            for thread in threads:
                thread.join()


def _format_login_suffix(backend: ConsoleBackend, token: str) -> str:
    """Return the URL suffix. It contains the token only on a terminal, since a log is stored and forwarded."""
    if os.environ.get("CROSSCAM_TOKEN"):
        return ""
    if sys.stderr.isatty():
        return f"?token={quote(token, safe='')}"
    return f" (the token is in {backend.archive.directory / TOKEN_FILENAME})"


def _parse_network(text: str) -> str:
    try:
        network = ipaddress.ip_network(text, strict=False)
    except ValueError:
        raise CrosscamError(
            f"--trust-proxy expects an IP address or a network such as 10.0.0.0/8, got '{text}'"
        ) from None
    return str(network.network_address if network.num_addresses == 1 else network)


def _create_listener(address: tuple[str, int] | None) -> socket.socket:
    host, port = address or DEFAULT_ADDRESS
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        if address:
            raise CrosscamError(f"cannot serve the console on {host}:{port}: {error.strerror}") from None
        return socket.create_server((host, 0))


def _refresh_index_periodically(backend: ConsoleBackend, stop: threading.Event) -> None:
    while not stop.is_set():
        with contextlib.suppress(ArchiveOperationalError):
            backend.search_service.searcher.refresh()
        stop.wait(_INDEX_REFRESH_SECONDS)
