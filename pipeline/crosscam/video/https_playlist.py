"""Fetching an HLS stream over HTTPS for FFmpeg, which does not pass its TLS options to the requests for segments."""

import base64
import errno
import io
import urllib.error
import urllib.request
from collections.abc import Mapping
from http import HTTPStatus
from http.client import HTTPException, HTTPResponse
from urllib.parse import unquote, urlsplit

import av

from crosscam.video.tls import TlsTrust

_PLAYLIST_HEADER = b"#EXTM3U"
_ENCRYPTED_URL_PREFIX = "crypto+"


class PlaylistFetcher:
    """Its methods raise OSError, with a message that does not contain the URL."""

    def __init__(self, address: str, trust: TlsTrust, timeout_seconds: float) -> None:
        url, passwords = urlsplit(address), urllib.request.HTTPPasswordMgrWithPriorAuth()
        host = url.netloc.rpartition("@")[2]
        if url.username:
            passwords.add_password(None, f"https://{host}/", unquote(url.username), unquote(url.password or ""))
        self._address, self._timeout_seconds = url._replace(netloc=host).geturl(), timeout_seconds
        self._opener = urllib.request.build_opener(
            urllib.request.HTTPSHandler(context=trust.create_context()),
            urllib.request.HTTPCookieProcessor(),
            urllib.request.HTTPDigestAuthHandler(passwords),
            urllib.request.HTTPBasicAuthHandler(passwords),
        )

    def find_playlist(self) -> str | None:
        """Return the playlist's URL after any redirects, or None if the response is not a playlist."""
        final_url, prefix = self._fetch_url(self._address, max_byte_count=len(_PLAYLIST_HEADER))
        return final_url if prefix == _PLAYLIST_HEADER else None

    def open_url(self, url: str, flags: int, options: Mapping[str, str]) -> io.BytesIO:
        """Return the content of a playlist, key or segment. This is PyAV's `io_open` callback."""
        byte_range = None
        if "end_offset" in options:
            byte_range = range(int(options.get("offset", 0)), int(options["end_offset"]))
        _, content = self._fetch_url(url.removeprefix(_ENCRYPTED_URL_PREFIX), byte_range)
        if url.startswith(_ENCRYPTED_URL_PREFIX):
            content = _decrypt_segment(content, options["key"], options["iv"])
        return io.BytesIO(content)

    def _fetch_url(
        self, url: str, byte_range: range | None = None, max_byte_count: int | None = None
    ) -> tuple[str, bytes]:
        """Return the URL after any redirects, and `byte_range` of the resource, or its first `max_byte_count` bytes."""
        if (scheme := urlsplit(url).scheme) not in ("http", "https"):
            raise OSError(errno.EPROTONOSUPPORT, f"an HTTPS playlist must refer to HTTP or HTTPS URLs, got {scheme}:")
        headers = {"Range": f"bytes={byte_range.start}-{byte_range.stop - 1}"} if byte_range else {}
        try:
            response: HTTPResponse
            with self._opener.open(
                urllib.request.Request(url, headers=headers), None, self._timeout_seconds
            ) as response:
                if byte_range and response.status != HTTPStatus.PARTIAL_CONTENT:  # the server ignored `Range`
                    return response.url, response.read(byte_range.stop)[byte_range.start :]
                return response.url, response.read(max_byte_count)
        except urllib.error.HTTPError as error:
            raise OSError(errno.EPROTO, f"the server returned {error.code} {error.reason}") from None
        except (OSError, HTTPException, ValueError) as error:
            cause = getattr(error, "reason", error)
            raise OSError(errno.EIO, getattr(cause, "strerror", None) or type(cause).__name__) from None


def _decrypt_segment(ciphertext: bytes, key_hex: str, iv_hex: str) -> bytes:
    """Decrypt an AES-128 segment (RFC 8216, section 5) in memory, with FFmpeg's `crypto` protocol."""
    url = f"crypto:data:application/octet-stream;base64,{base64.b64encode(ciphertext).decode()}"
    try:
        with av.open(url, format="data", options={"key": key_hex, "iv": iv_hex}) as container:
            return b"".join(map(bytes, container.demux()))
    except av.FFmpegError:
        raise OSError(errno.EIO, "cannot decrypt an AES-128 segment") from None
