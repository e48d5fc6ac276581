import json
import shutil
import signal
import subprocess
import sys

import av
import numpy as np
import psutil
import pytest
import torch

from conftest import COMMAND
from crosscam.archive.database import Archive
from crosscam.export.render import get_identity_colour
from crosscam.messages.codec import decode
from crosscam.messages.types import Event
from crosscam.redis_store.connection import open_connection
from crosscam.redis_store.keys import Keys
from footage import PASSWORD, find_free_port, run_rtsp_camera, wait_until, write_video


def count_archived_tracklets(data_directory):
    return (data_directory / "archive.sqlite").exists() and Archive(data_directory).fetch_value(
        "SELECT count(*) FROM sightings"
    )


def test_run_links_people_across_cameras_deterministically(
    run_crosscam, write_site_file, scene_videos, tmp_path, redis_url
):
    site_path, first_export, second_export = write_site_file(*scene_videos[:2]), tmp_path / "first", tmp_path / "second"
    result = run_crosscam(
        "run", "--config", site_path, "--export", first_export, "--render", tmp_path / "a.mp4", "--json"
    )
    assert result.stderr.startswith("Device: ")
    summary = json.loads(result.stdout)
    assert summary == json.loads((first_export / "summary.json").read_text())
    assert summary["footage_seconds"] == pytest.approx(18)
    assert sorted(map(sorted, summary["identities"].values())) == [
        ["entrance"],
        ["entrance", "hall"],
        ["entrance", "hall"],
        ["hall"],
    ]

    rows = np.loadtxt(first_export / "entrance.txt", delimiter=",")
    _, identity, left, top, _, height, *_ = rows[rows[:, 0] == 46][0]
    with av.open(str(tmp_path / "a.mp4")) as video:
        image = list(video.decode(video=0))[45].to_ndarray(format="rgb24").astype(int)
    scale = image.shape[1] / 2 / 480
    assert (
        np.abs(image[round((top + height / 2) * scale), round(left * scale)] - get_identity_colour(identity)).max() < 90
    )

    assert (
        "Person" in run_crosscam("run", "--config", site_path, "--export", second_export, "--redis", redis_url).stdout
    )
    for name in ("entrance.txt", "hall.txt", "live/hall.txt", "events.jsonl"):
        assert (first_export / name).read_text() == (second_export / name).read_text() != ""
    with open_connection(redis_url) as client:
        published_events = [vars(decode(fields[b"data"], Event)) for _, fields in client.xrange(Keys("site").events)]
    assert published_events == list(map(json.loads, (second_export / "events.jsonl").read_text().splitlines()))


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_signal_stops_live_run_without_leaking_processes_or_password(
    write_site_file, scene_videos, tmp_path, signal_number
):
    log_path, data_directory = tmp_path / "log", tmp_path / "data"
    with run_rtsp_camera(scene_videos[0], tmp_path) as url, log_path.open("w") as output:
        command = [
            COMMAND,
            "run",
            "--config",
            write_site_file(url),
            "--export",
            tmp_path / "out",
            "--data-dir",
            data_directory,
        ]
        with subprocess.Popen(command, stdout=output, stderr=output) as process:
            wait_until(lambda: count_archived_tracklets(data_directory) or process.poll() is not None, 300)
            children = psutil.Process(process.pid).children(recursive=True)
            process.send_signal(signal_number)
    assert children
    assert not [child for child in psutil.wait_procs(children, 10)[1] if child.status() != psutil.STATUS_ZOMBIE]
    if signal_number != signal.SIGKILL:
        assert process.returncode == 0
        (mot_path,) = (tmp_path / "out").glob("*.txt")
        assert mot_path.read_text()
        written_paths = [
            path for directory in (tmp_path / "out", data_directory) for path in directory.rglob("*") if path.is_file()
        ]
        assert not [
            path for path in (log_path, *written_paths) if PASSWORD[:5].encode() in bytes(path) + path.read_bytes()
        ]
        assert not [path for path in written_paths if path.stat().st_mode & 0o077]
        assert "Console: http://127.0.0.1:" in log_path.read_text()


def test_invalid_input_prints_one_error_line(run_crosscam, tmp_path):
    valid_video = write_video(tmp_path / "good.mp4")
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "words.mp4").write_text("plain words\n" * 100)
    (tmp_path / "cut.mp4").write_bytes(valid_video.read_bytes()[:1000])
    (tmp_path / "typo.yaml").write_text("camera: [{source: good.mp4}]")
    (tmp_path / "nothing").mkdir()
    shutil.copy(valid_video, tmp_path / "good.mov")
    unreachable_address = f"user:hunter2@127.0.0.1:{find_free_port()}"
    cases = {
        "absent.mp4": "absent.mp4 does not exist",
        "empty.mp4": "empty.mp4 is empty",
        "words.mp4": "words.mp4 is not a video",
        "cut.mp4": "cut off",
        "nothing": "holds no images",
        "good.mp4 good.mov": "two cameras are named 'good'",
        "--config typo.yaml": "did you mean 'cameras'?",
        f"good.mp4 --redis redis://{unreachable_address}": "cannot reach Redis at redis://127.0.0.1",
        f"good.mp4 --redis {unreachable_address}": "is not a Redis URL",
        f"rtsp:/{unreachable_address}/door": "does not exist",
        "good.mp4 --render good.mp4": "would overwrite",
        "good.mp4 --export good.mp4": "cannot write in",
        "good.mp4 --detector absent.pt": "absent.pt does not exist",
        "": "give either sources or --config",
    }
    if not torch.cuda.is_available():
        cases["good.mp4 --device cuda"] = "no CUDA device"
    for arguments, expected_message in cases.items():
        result = run_crosscam("run", *arguments.split(), cwd=tmp_path)
        (message,) = [line for line in result.stderr.splitlines() if not line.startswith("Device: ")]
        assert (result.returncode, result.stdout) == (1, ""), arguments
        assert expected_message in message
        assert "hunter2" not in message


def test_replay_reports_lost_redis_connection(write_site_file, scene_videos, tmp_path, redis_url):
    with open_connection(redis_url) as client:
        command = [
            COMMAND,
            "run",
            "--config",
            write_site_file(*scene_videos),
            "--redis",
            redis_url,
            "--export",
            tmp_path / "out",
        ]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            wait_until(lambda: client.exists(Keys("site").events) or process.poll() is not None, 300)
            psutil.Process(client.info()["process_id"]).kill()
            stderr = process.stderr.read()
    assert process.returncode == 1
    assert stderr.splitlines()[-1].startswith("error: cannot reach Redis")
    assert "Traceback" not in stderr
    assert not json.loads((tmp_path / "out" / "summary.json").read_text())["complete"]


def test_cli_and_client_import_no_numerical_library():
    code = "import sys, crosscam_workers.cli.main, crosscam.client; print({'torch', 'cv2', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_demo_finds_four_identities(run_crosscam, detector_settings, tmp_path):
    result = run_crosscam("demo", "--out", tmp_path)
    assert "synthetic" in result.stderr
    assert result.stdout.rstrip().endswith(str(tmp_path / "demo.mp4"))
    identities = json.loads((tmp_path / "export" / "summary.json").read_text())["identities"]
    assert len(identities) == 4
    assert all(len(cameras) >= 2 for cameras in identities.values())
