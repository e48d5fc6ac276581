"""One archive of the demo scene, and console processes on copies of it."""

import contextlib
import io
import json
import re
import shutil
import subprocess
import threading
import time
from dataclasses import dataclass, replace
from pathlib import Path

import av
import httpx
import pytest
import yaml
from PIL import Image

from conftest import COMMAND
from crosscam.messages.alert import Alert
from crosscam.messages.codec import encode_message
from crosscam.messages.types import Preview
from crosscam.redis_store.worker_reports import CameraReport
from crosscam_workers.runtime.private_redis import find_server_program
from crosscam_workers.runtime.redis_context import PRIVATE_SITE, RedisContext, open_redis_context
from footage import find_free_port, is_listening, wait_until

MARKUP = "<img src=x onerror=alert(1)>"


@dataclass
class Console:
    login_url: str
    api: httpx.Client
    redis_context: RedisContext
    entrance: str = "entrance"
    hall: str = MARKUP

    @property
    def address(self):
        return self.login_url.partition("/?")[0]

    def get_json(self, path, **query):
        return self.api.get(path, params=query).raise_for_status().json()

    def post_json(self, path, **body):
        return self.api.post(path, json=body).raise_for_status().json()

    def list_appearances(self, identity):
        return self.get_json(f"people/{identity}")["appearances"]

    def list_identities_at(self, *cameras):
        """Return the identities seen at exactly `cameras`, ordered by first appearance."""
        people = sorted(self.get_json("people"), key=lambda person: person["first_seen"])
        return [person["identity"] for person in people if person["cameras"] == list(cameras)]

    @property
    def target_identity(self):
        """The first identity that moves from the entrance to the hall. It is on the right in `frame_path`."""
        return self.list_identities_at(self.entrance, self.hall)[0]

    def send_alert(self, name, **fields):
        """Append an alert to the stream, as the matcher does."""
        client, keys = self.redis_context.client, self.redis_context.keys
        alert = Alert(name, "watched", "watched", self.hall, time.time(), 0.9)
        alert = replace(alert, sequence=client.hincrby(keys.counters, "alerts"), **fields)
        client.xadd(keys.alerts, {"sequence": alert.sequence, "json": alert.to_json()})
        return alert

    @contextlib.contextmanager
    def publish_previews(self, image_path, tracks):
        """Report both cameras as live and send previews, as ingest does. `tracks` are at the entrance."""
        client, keys, stop, jpeg = self.redis_context.client, self.redis_context.keys, threading.Event(), io.BytesIO()
        with Image.open(image_path) as image:
            image.save(jpeg, "JPEG")

        def publish_until_stopped():
            while not stop.wait(0.1):
                for camera, camera_tracks in ((self.entrance, tracks), (self.hall, [])):
                    report = CameraReport(camera, "live", seen=time.time(), last_frame=time.time())
                    client.hset(keys.cameras, camera, json.dumps(vars(report)))
                    preview = Preview(camera, time.time(), image.size[::-1], camera_tracks, jpeg.getvalue())
                    client.publish(keys.get_preview_channel(camera), encode_message(preview))

        publisher = threading.Thread(target=publish_until_stopped)
        publisher.start()
        try:
            wait_until(lambda: all(camera["state"] == "live" for camera in self.get_json("status")["cameras"]))
            yield
        finally:
            stop.set()
            publisher.join()
            client.delete(keys.cameras)


@contextlib.contextmanager
def serve_console(data_directory: Path, redis_url=None, options=()):
    log_path = data_directory.with_suffix(".log")
    command = [
        COMMAND,
        "console",
        "--data-dir",
        data_directory,
        "--listen",
        "0",
        "--allow-host",
        "desk.example",
        *options,
    ]
    command += ["--redis", redis_url] if redis_url else []
    with log_path.open("w") as output, subprocess.Popen(command, stderr=output) as process:
        try:
            wait_until(lambda: "console.token)" in log_path.read_text() or process.poll() is not None)
            address = re.search(r"(http://\S+)/ ", log_path.read_text())
            assert address, log_path.read_text()
            token = (data_directory / "console.token").read_text()
            headers = {"Authorization": f"Bearer {token}"}
            api = httpx.Client(base_url=f"{address[1]}/api/", headers=headers, timeout=120, trust_env=False)
            with api, open_redis_context(redis_url, PRIVATE_SITE, data_directory) as redis_context:
                yield Console(f"{address[1]}/?token={token}", api, redis_context)
        finally:
            process.terminate()
    assert "Traceback" not in log_path.read_text(), log_path.read_text()
    assert token not in log_path.read_text()


@pytest.fixture(scope="session")
def copy_site(run_crosscam, scene_videos, detector_settings, tmp_path_factory):
    """Return a function that copies a finished site with alerts and two cameras, one with HTML in its name."""
    directory = tmp_path_factory.mktemp("console")
    cameras = [
        {"name": Console.entrance, "source": str(scene_videos[0])},
        {"name": Console.hall, "source": str(scene_videos[1])},
    ]
    rule = {"when": "moves", "name": f"rule {MARKUP}", "from": [Console.entrance], "to": [Console.hall]}
    site_path = directory / "site.yaml"
    site_path.write_text(yaml.safe_dump({"cameras": cameras, "detector": detector_settings, "rules": [rule]}))
    result = run_crosscam("run", "--config", site_path, "--data-dir", directory / "data")
    assert result.returncode == 0, result.stderr
    return lambda: shutil.copytree(directory / "data", tmp_path_factory.mktemp("site") / "data")


@pytest.fixture(scope="session")
def shared_console(copy_site):
    with serve_console(copy_site()) as console:
        yield console


@pytest.fixture
def console(shared_console):
    """For tests that do not change identities. The watches and alerts that they add are deleted afterwards."""
    client, stream = shared_console.redis_context.client, shared_console.redis_context.keys.alerts
    initial_entries = {entry for entry, _ in client.xrange(stream)}
    yield shared_console
    for entry in {entry for entry, _ in client.xrange(stream)} - initial_entries:
        client.xdel(stream, entry)
    for watch in shared_console.get_json("watchlist"):
        shared_console.api.delete(f"watchlist/{watch['id']}")


@pytest.fixture
def isolated_console(copy_site):
    with serve_console(copy_site()) as console:
        yield console


@pytest.fixture
def proxied_console(copy_site):
    with serve_console(copy_site(), options=["--trust-proxy", "127.0.0.0/8"]) as console:
        yield console


@pytest.fixture
def console_and_redis(tmp_path):
    """A console with an empty archive, and a context manager that stops its Redis temporarily."""
    port = find_free_port()
    command = [find_server_program(), "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with contextlib.ExitStack() as redis_stack:

        def start_redis():
            server = redis_stack.enter_context(subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL))
            redis_stack.callback(server.kill)
            wait_until(lambda: is_listening(port))

        @contextlib.contextmanager
        def interrupt_redis():
            redis_stack.close()
            yield
            start_redis()

        start_redis()
        with serve_console(tmp_path / "data", f"redis://127.0.0.1:{port}") as console:
            yield console, interrupt_redis


@pytest.fixture(scope="session")
def frame_path(scene_videos, tmp_path_factory):
    """The entrance after three seconds, 480 × 288, with two people in it."""
    path = tmp_path_factory.mktemp("frame") / "frame.png"
    with av.open(str(scene_videos[0])) as video:
        list(video.decode(video=0))[45].to_image().save(path)
    return path
