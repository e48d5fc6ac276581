"""Access control for the console: the token, the Host and Origin checks, and the request size limit."""

import hashlib
import os
import secrets
from collections.abc import Collection
from pathlib import Path
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from crosscam.common.files import write_atomically
from crosscam.errors import CrosscamError

MAX_REQUEST_BYTES = 36_000_000
_LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")
TOKEN_FILENAME = "console.token"
STATIC_DIRECTORY = Path(__file__).parent / "static"
_PUBLIC_PATHS = ("/css/base.css", "/icon.svg")
"""The assets of the login page."""
_MIN_TOKEN_LENGTH = 16
_CHALLENGE_HEADERS = {"WWW-Authenticate": "Bearer"}
_SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data: blob:; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def load_or_create_token(data_directory: Path) -> str:
    """Return `CROSSCAM_TOKEN`, or else the token in `data_directory`, which is generated on first use."""
    path = data_directory / TOKEN_FILENAME
    if not (token := os.environ.get("CROSSCAM_TOKEN")):
        if not path.exists():
            with write_atomically(path) as temporary_path:
                temporary_path.touch(0o600)
                temporary_path.write_text(secrets.token_urlsafe(24))
        token = path.read_text().strip()
    if len(token) < _MIN_TOKEN_LENGTH or not (token.isascii() and token.isprintable()):
        raise CrosscamError(f"the console token must have at least {_MIN_TOKEN_LENGTH} printable ASCII characters")
    return token


class AuthMiddleware:
    def __init__(self, app: ASGIApp, token: str, allowed_hosts: Collection[str]) -> None:
        self._app, self._token = app, token
        self._allowed_hosts = {host.lower() for host in (*allowed_hosts, *_LOOPBACK_HOSTS)}
        # Cookies are shared between ports, so each console needs its own cookie name. Hashing hides the token.
        self._session_id = hashlib.sha256(f"session {token}".encode()).hexdigest()
        self._cookie_name = "crosscam-" + hashlib.sha256(f"name {token}".encode()).hexdigest()[:8]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_SECURITY_HEADERS)
            await send(message)

        await (self._intercept_request(Request(scope)) or self._app)(scope, receive, send_with_headers)

    def _intercept_request(self, request: Request) -> Response | None:
        """Return a rejection or the login redirect, or None to pass the request to the application."""
        headers, host = request.headers, request.headers.get("host", "").lower()
        if _parse_hostname(host) not in self._allowed_hosts:
            return _create_error_response(400, "the Host header is not an allowed host name: see --allow-host")
        is_cross_origin = headers.get("origin", f"://{host}").lower().partition("://")[2] != host
        if is_cross_origin or (
            request.scope["path"] != "/" and headers.get("sec-fetch-site") in ("same-site", "cross-site")
        ):
            return _create_error_response(403, "cross-origin requests are not allowed")
        if request.scope["path"] == "/" and _is_equal_in_constant_time(
            request.query_params.get("token", ""), self._token
        ):
            response = RedirectResponse("./", 303)
            # Any client may send this header, but can thereby only restrict its own cookie.
            is_secure = "https" in (request.scope["scheme"], headers.get("x-forwarded-proto"))
            response.set_cookie(self._cookie_name, self._session_id, httponly=True, secure=is_secure)
            return response
        has_token = _is_equal_in_constant_time(headers.get("authorization", ""), f"Bearer {self._token}")
        is_public = request.method == "GET" and request.scope["path"] in _PUBLIC_PATHS
        if not (
            is_public
            or has_token
            or _is_equal_in_constant_time(request.cookies.get(self._cookie_name, ""), self._session_id)
        ):
            if request.scope["path"] == "/" and "text/html" in headers.get("accept", ""):
                return FileResponse(STATIC_DIRECTORY / "locked.html", 401, _CHALLENGE_HEADERS)
            return _create_error_response(
                401, "authentication required: open the URL printed at startup, or send the token"
            )
        if "transfer-encoding" in headers:
            return _create_error_response(411, "the Content-Length header is required")
        if int(headers.get("content-length", 0)) > MAX_REQUEST_BYTES:
            return _create_error_response(413, f"the request body exceeds {MAX_REQUEST_BYTES // 10**6} MB")
        return None


def _parse_hostname(host: str) -> str | None:
    try:
        return urlsplit(f"//{host}").hostname
    except ValueError:
        return None


def _is_equal_in_constant_time(candidate: str, secret: str) -> bool:
    return secrets.compare_digest(candidate.encode(), secret.encode())


def _create_error_response(status_code: int, message: str) -> Response:
    return JSONResponse({"error": message}, status_code, _CHALLENGE_HEADERS if status_code == 401 else None)
