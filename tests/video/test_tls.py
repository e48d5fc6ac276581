import base64
import functools
import http.server
import shutil
import ssl
import subprocess
import threading
import time
from contextlib import closing

import pytest

from crosscam.config.site import CameraSettings
from crosscam.errors import CrosscamError
from crosscam.video.cameras import open_cameras
from crosscam.video.opening import open_video
from crosscam.video.recording import VideoFileReader
from footage import PASSWORD, RtspPublisher, find_free_port, run_rtsp_server, serve_http, write_hls, write_video

pytestmark = pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl on PATH")
PATHS = ["a.mp4", "a.m3u8", "playlist"]


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """Create videos, and certificates that share one key: `own` is self-signed, and `authority` signs the others."""
    directory = tmp_path_factory.mktemp("tls")
    signing_options = "-CA authority -CAkey key -addext basicConstraints=CA:FALSE -addext subjectAltName"
    for arguments in (
        "genrsa -out key 2048",
        "req -x509 -key key -out authority -subj /CN=authority",
        "req -x509 -key key -out own -subj /CN=IPCamera",
        f"req -x509 -key key -out public -subj /CN=public {signing_options}=IP:127.0.0.1",
        f"req -x509 -key key -out vendor -subj /CN=vendor {signing_options}=DNS:*.camera.invalid",
        f"req -x509 -key key -out moved -subj /CN=moved {signing_options}=IP:192.0.2.1",
    ):
        subprocess.run(["openssl", *arguments.split()], cwd=directory, check=True, capture_output=True)
    write_video(directory / "a.mp4", 60, options={"movflags": "faststart"})
    write_hls(directory)
    return directory


@pytest.fixture(autouse=True)
def replace_system_authorities(directory, tmp_path, monkeypatch):
    """Replace the system's certificate authorities with `authority`."""
    paths = ssl.get_default_verify_paths()._replace(openssl_cafile=str(directory / "authority"))
    monkeypatch.setattr(ssl, "get_default_verify_paths", lambda: paths)
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.setenv("CROSSCAM_CACHE", str(tmp_path))


class CameraHandler(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        if self.headers["Authorization"] != f"Basic {base64.b64encode(f'viewer:{PASSWORD}'.encode()).decode()}":
            self.send_response(401)
            self.send_header("WWW-Authenticate", 'Basic realm="camera"')
            self.end_headers()
        else:
            self.path = self.path.replace("playlist", "a.m3u8")
            super().do_GET()

    def guess_type(self, path):
        return "application/vnd.apple.mpegurl" if path.endswith(".m3u8") else "application/octet-stream"


def count_frames(directory, certificate, path):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(directory / certificate, directory / "key")
    with serve_http(functools.partial(CameraHandler, directory=directory), context) as url:
        source = f"{url}/{path}".replace("://", f"://viewer:{PASSWORD}@")
        return len(list(VideoFileReader(CameraSettings(source=source), 0).read_frames()))


@pytest.mark.parametrize("path", PATHS)
def test_public_certificate_is_trusted_with_or_without_pinned_certificate(directory, monkeypatch, path):
    assert count_frames(directory, "public", path) == 60
    monkeypatch.setenv("SSL_CERT_FILE", str(directory / "own"))
    assert count_frames(directory, "public", path) == 60


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize(
    ("certificate", "reason"), [("own", "self.signed"), ("vendor", "mismatch"), ("moved", "mismatch")]
)
def test_untrusted_certificate_is_rejected_until_pinned(directory, monkeypatch, certificate, reason, path):
    monkeypatch.setenv("SSL_CERT_FILE", str(directory / "public"))
    with pytest.raises(CrosscamError, match=f"not trusted: .*{reason}.*SSL_CERT_FILE"):
        count_frames(directory, certificate, path)
    monkeypatch.setenv("SSL_CERT_FILE", str(directory / certificate))
    assert count_frames(directory, certificate, path) == 60


@pytest.mark.parametrize("flags", ["independent_segments", "single_file"])
def test_aes_encrypted_https_playlist_is_decrypted(directory, flags):
    (directory / flags).mkdir()
    (directory / flags / "aes.key").write_bytes(bytes(range(16)))
    (key_info_path := directory / flags / "key_info").write_text(f"aes.key\n{directory / flags / 'aes.key'}\n")
    playlist = write_hls(directory / flags, hls_key_info_file=str(key_info_path), hls_flags=flags)
    assert "METHOD=AES-128" in playlist.read_text()
    assert count_frames(directory, "public", f"{flags}/a.m3u8") == 60


def test_rtsps_stream_is_read_with_pinned_certificate(directory, tmp_path, monkeypatch):
    address = f"127.0.0.1:{find_free_port()}"
    tls = {"rtspEncryption": "optional", "rtspsAddress": address}
    tls |= {"rtspServerKey": str(directory / "key"), "rtspServerCert": str(directory / "own")}
    camera = CameraSettings(source=f"rtsps://viewer:{PASSWORD}@{address}/door")
    with run_rtsp_server(tmp_path, **tls) as url, RtspPublisher(directory / "a.mp4", f"{url}/door"):
        with pytest.raises(CrosscamError, match="not trusted"):
            open_video(camera.source)
        monkeypatch.setenv("SSL_CERT_FILE", str(directory / "own"))
        with closing(open_cameras([camera], time.time, threading.Event())[0].read_frames()) as frames:
            assert next(frames).size == (48, 64)
