"""The roles as separate processes."""

import json
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import av
import httpx
import pytest

from conftest import COMMAND
from crosscam.redis_store.connection import open_connection
from crosscam.redis_store.keys import Keys
from crosscam.redis_store.worker_reports import read_cameras, read_workers
from footage import find_free_port, is_listening, wait_until

KEYS = Keys("site")


@pytest.fixture(scope="module")
def looped_video(scene_videos, tmp_path_factory):
    """The entrance recording, repeated for 15 minutes."""
    path = tmp_path_factory.mktemp("looped") / "entrance.mp4"
    with av.open(str(path), "w") as output:
        for loop_index in range(100):
            with av.open(str(scene_videos[0])) as source:
                stream = source.streams.video[0]
                output_stream = output.streams[0] if loop_index else output.add_stream_from_template(stream)
                for packet in (packet for packet in source.demux(stream) if packet.dts is not None):
                    packet.pts, packet.dts = (
                        timestamp + loop_index * stream.duration for timestamp in (packet.pts, packet.dts)
                    )
                    packet.stream = output_stream
                    output.mux(packet)
    return path


def test_no_data_is_lost_or_duplicated_when_roles_and_redis_are_killed(write_site_file, looped_video):
    script = Path(__file__).parents[2] / "benchmarks" / "faults.py"
    result = subprocess.run(
        [sys.executable, script, write_site_file(looped_video), "6", "2", "5", "--kills-only"],
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert json.loads(result.stdout)["alerts"] > 0


def test_workers_share_cameras_reload_site_file_and_replace_paused_worker(
    write_site_file, looped_video, redis_url, tmp_path
):
    def write_cameras(*names):
        cameras = [{"name": name, "source": str(looped_video if name != "missing" else "absent.mp4")} for name in names]
        return write_site_file(
            *cameras, rules=[{"when": "silent", "seconds": 2, "cameras": ["missing"]}] * ("missing" in names)
        )

    def start_role(role, *options):
        process = subprocess.Popen([COMMAND, role, "--config", config, "--redis", redis_url, *options], stderr=log)
        stack.callback(process.wait)
        stack.callback(process.kill)
        return process

    def read_camera_owners():
        processes = {worker.name: worker.process for worker in read_workers(client, KEYS, time.time())}
        return {name: processes.get(report.worker) for name, report in read_cameras(client, KEYS, time.time()).items()}

    config, port = write_cameras("a", "b"), find_free_port()
    with ExitStack() as stack, open_connection(redis_url) as client, (tmp_path / "log").open("w") as log:
        first, second = start_role("ingest", "--json-logs", "--metrics", str(port)), start_role("ingest", "--json-logs")
        start_role("matcher", "--json-logs")
        wait_until(lambda: set(read_camera_owners().values()) == {first.pid, second.pid} and is_listening(port), 300)
        second.send_signal(signal.SIGSTOP)
        wait_until(lambda: read_camera_owners() == {"a": first.pid, "b": first.pid})
        write_cameras("a", "missing")
        wait_until(lambda: set(read_camera_owners()) == {"a", "missing"} and client.xlen(KEYS.alerts))
        status = subprocess.check_output([COMMAND, "status", "--redis", redis_url], text=True)
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as http:
            assert [http.get(path).status_code for path in ("/healthz", "/readyz", "/")] == [200, 200, 404]
            assert 'crosscam_camera_up{camera="missing"} 0.0' in http.get("/metrics").text
        second.send_signal(signal.SIGCONT)
        wait_until(
            lambda: set(read_camera_owners().values()) == {first.pid, second.pid} and len(read_camera_owners()) == 2
        )
        first.terminate()
        assert first.wait() == 0
        assert b'"silent"' in client.xrange(KEYS.alerts)[0][1][b"json"]
    assert "camera missing is failed" in status and "absent.mp4 does not exist" in status
    assert all("message" in json.loads(line) for line in (tmp_path / "log").read_text().splitlines())
