"""Verifying a camera's TLS certificate against the certificate authorities (CAs), or against a pinned certificate.

A certificate is pinned if it is in the file that SSL_CERT_FILE names. It then need not match the server's host name.
"""

import hashlib
import os
import re
import socket
import ssl
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import certifi

from crosscam.common.files import write_atomically
from crosscam.config.source import Source
from crosscam.errors import CrosscamError
from crosscam.inference.model_files import get_cache_directory

_DEFAULT_PORTS = {"https": 443, "rtsps": 322}
_HANDSHAKE_TIMEOUT_SECONDS = 10
_PEM_CERTIFICATE = re.compile(f"{ssl.PEM_HEADER}.+?{ssl.PEM_FOOTER}", re.DOTALL)


@dataclass(frozen=True)
class TlsTrust:
    ca_file: str
    pinned_name: str | None = None
    """A name in the pinned certificate, which is then the only one in `ca_file`."""

    def get_ffmpeg_options(self) -> dict[str, str]:
        """Return the options. `ca_file` is always set, as the GnuTLS in PyAV's wheels finds no CAs on Debian."""
        name_option = {"verifyhost": self.pinned_name} if self.pinned_name else {}
        return {"tls_verify": "1", "ca_file": self.ca_file} | name_option

    def create_context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(self.ca_file)
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        context.check_hostname = not self.pinned_name
        return context


def load_authorities() -> TlsTrust:
    """Return the system's CAs, or Mozilla's if it has none, together with the certificates in SSL_CERT_FILE."""
    system_file = Path(ssl.get_default_verify_paths().openssl_cafile)
    public_file = system_file if system_file.is_file() else Path(certifi.where())
    if not (user_certificates := _read_user_certificates()):
        return TlsTrust(str(public_file))
    return TlsTrust(_write_bundle([*user_certificates, public_file.read_text(errors="replace")]))


def find_pinned_trust(source: Source) -> TlsTrust | None:
    """Return the trust for a server with a pinned certificate, or None if the connection failed for another reason.

    Raises CrosscamError with the reason if the certificate is not acceptable.
    """
    try:
        unverified_context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        unverified_context.check_hostname, unverified_context.verify_mode = False, ssl.CERT_NONE
        server_certificate = _fetch_certificate(source, unverified_context, is_binary=True)
        pinned_certificates = [
            pem for pem in _read_user_certificates() if ssl.PEM_cert_to_DER_cert(pem) == server_certificate
        ]
        if not pinned_certificates:
            _fetch_certificate(source, load_authorities().create_context())
            return None
        ca_file = _write_bundle(pinned_certificates[:1])
        fields = _fetch_certificate(source, TlsTrust(ca_file, "any").create_context())
    except ssl.SSLCertVerificationError as error:
        raise CrosscamError(
            f"the certificate of {source} is not trusted: {error.verify_message.rstrip('.')}; "
            "to pin a camera's own certificate, put it in the file that SSL_CERT_FILE names"
        ) from None
    except (OSError, ValueError):
        return None
    names = [name for kind, name in fields.get("subjectAltName", ()) if kind in ("DNS", "IP Address")]
    names += [value for part in fields["subject"] for key, value in part if key == "commonName"]
    if not names:
        raise CrosscamError(
            f"the certificate of {source} cannot be pinned, because it has no subjectAltName or commonName"
        )
    return TlsTrust(ca_file, names[0].replace("*", "any"))


def _fetch_certificate(source: Source, context: ssl.SSLContext, is_binary: bool = False) -> Any:
    url = urlsplit(source.address)
    with (
        socket.create_connection(
            (url.hostname, url.port or _DEFAULT_PORTS[url.scheme]), _HANDSHAKE_TIMEOUT_SECONDS
        ) as tcp_socket,
        context.wrap_socket(tcp_socket, server_hostname=url.hostname) as connection,
    ):
        return connection.getpeercert(is_binary)


def _read_user_certificates() -> list[str]:
    if not (path := os.environ.get("SSL_CERT_FILE")):
        return []
    try:
        certificates = _PEM_CERTIFICATE.findall(Path(path).read_text(errors="replace"))
    except OSError as error:
        raise CrosscamError(f"cannot read SSL_CERT_FILE, {path}: {error.strerror}") from None
    if not certificates:
        raise CrosscamError(f"SSL_CERT_FILE, {path}, contains no certificate in PEM format")
    return certificates


def _write_bundle(pem_texts: list[str]) -> str:
    """Write `pem_texts` to one cached file and return its path. FFmpeg reads it again for each connection."""
    content = "\n".join(pem_texts).encode("ascii", "ignore") + b"\n"
    path = get_cache_directory() / "certificates" / f"{hashlib.sha256(content).hexdigest()[:32]}.pem"
    if not path.exists():
        try:
            with write_atomically(path) as temporary_path:
                temporary_path.write_bytes(content)
        except OSError as error:
            raise CrosscamError(f"cannot write in CROSSCAM_CACHE, {path.parents[1]}: {error.strerror}") from None
    return str(path)
