import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil
import pytest

from conftest import COMMAND
from crosscam.config.site import Site
from crosscam.errors import CrosscamError
from crosscam.inference.device import Device
from crosscam.messages.codec import encode_message
from crosscam.video.cameras import open_cameras
from crosscam_workers.ingest.analysis import pool
from crosscam_workers.ingest.analysis.startup import divide_device, start_analyser
from crosscam_workers.ingest.analysis.types import LivePlan, ReplayJob
from footage import wait_until

CPU = Device("cpu", 2)
HUNG_MODEL_DIRECTORY = Path(__file__).parents[2] / "benchmarks" / "hung_model"


def list_analysis_processes(parent=None):
    children = (parent or psutil.Process()).children()
    return [child for child in children if "crosscam_workers.ingest.analysis.child" in child.cmdline()]


def replay_site(site, on_first_batch=lambda: None):
    results = []

    def collect_results(batch):
        if not results:
            on_first_batch()
        results.extend(batch)

    with start_analyser(site, CPU, len(site.cameras)) as analyser:
        job = ReplayJob(open_cameras(site.cameras, time.time), site.rules, seconds=6)
        analyser.replay(job, collect_results, threading.Event())
        assert analyser.get_status().footage_seconds == pytest.approx(6 * len(site.cameras))
    return [
        (result.camera, result.number, [box.box.tolist() for box in result.boxes], list(map(encode_message, messages)))
        for result in results
        for messages in [result.observations + result.presences]
    ]


def test_replay_is_identical_in_one_process_and_in_two_with_restart(scene_videos, detector_settings):
    settings = {"cameras": [{"source": path} for path in scene_videos], "detector": detector_settings}
    settings["rules"] = [{"when": "enters"}]
    expected = replay_site(Site(**settings, processes=1))
    killed = []

    def kill_one_process():
        killed.append(list_analysis_processes()[0])
        killed[0].kill()

    assert replay_site(Site(**settings, processes=2), kill_one_process) == expected
    assert len(killed) == 1
    assert sum(len(messages) for *_, messages in expected) > 10
    assert list_analysis_processes() == []


def test_killed_process_restarts_with_its_cameras_and_new_track_numbers(scene_videos, detector_settings):
    site = Site(cameras=[{"source": scene_videos[0]}], detector=detector_settings)
    offsets, tracks, stop = iter([1000, 2000]), set(), threading.Event()

    def collect_tracks(batch):
        tracks.update(box.track for result in batch for box in result.boxes)

    with start_analyser(site, CPU, 1, is_live=True) as analyser:
        server_thread = threading.Thread(target=analyser.serve, args=[collect_tracks, stop, offsets.__next__])
        analyser.set_plan(LivePlan({"entrance": (site.cameras[0], time.monotonic() - 2)}))
        server_thread.start()
        try:
            wait_until(lambda: tracks)
            list_analysis_processes()[0].kill()
            assert "killed by signal 9" in wait_until(lambda: analyser.get_status().cameras["entrance"].problem)
            wait_until(lambda: analyser.get_status().cameras["entrance"].problem is None)
            analyser.set_plan(LivePlan({"entrance": (site.cameras[0], time.monotonic() - 2)}))
            wait_until(lambda: 2001 in tracks)
        finally:
            stop.set()
            server_thread.join()
    assert min(tracks) == 1001


def test_model_load_error_is_raised_in_parent(tmp_path):
    site = Site(cameras=[{"source": "unused"}], detector={"model": str(tmp_path / "absent.pt")}, processes=2)
    with pytest.raises(CrosscamError, match=r"absent\.pt does not exist"), start_analyser(site, CPU, 1):
        pass
    assert list_analysis_processes() == []


def test_child_processes_exit_when_parent_is_killed(write_site_file, scene_videos, redis_url):
    with psutil.Popen(
        [COMMAND, "ingest", "--config", write_site_file(scene_videos[0]), "--redis", redis_url], stderr=subprocess.PIPE
    ) as run:
        next(line for line in run.stderr if b"started on" in line)
        (child,) = list_analysis_processes(run)
        os.kill(run.pid, signal.SIGKILL)
    wait_until(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE, timeout_seconds=20)


@pytest.mark.parametrize(
    ("gpu_indices", "camera_count", "expected_gpus"),
    [((0,), 32, [0]), ((0,), 33, [0, 0]), ((0, 2), 1, [0]), ((0, 2), 2, [0, 2]), ((0, 2), 100, [0, 2, 0, 2])],
)
def test_cameras_are_distributed_over_all_usable_gpus(gpu_indices, camera_count, expected_gpus):
    parts = divide_device(Device("cuda", 16, gpu_indices=gpu_indices), camera_count)
    assert [part.gpu_indices for part in parts] == [(gpu,) for gpu in expected_gpus]
    assert sum(part.gpu_fraction for part in parts) == pytest.approx(len(set(expected_gpus)))


@pytest.mark.parametrize(("core_count", "camera_count", "expected"), [(2, 20, [2]), (16, 3, [16]), (16, 40, [4] * 4)])
def test_cpu_gets_one_process_per_four_busy_cores(core_count, camera_count, expected):
    assert [part.core_count for part in divide_device(Device("cpu", core_count), camera_count)] == expected


@pytest.mark.parametrize("fault", ["stopped process", "hung model"])
def test_stalled_process_is_reported_and_replaced(scene_videos, detector_settings, tmp_path, monkeypatch, fault):
    monkeypatch.setattr(pool, "_STALL_TIMEOUT_SECONDS", 6)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(HUNG_MODEL_DIRECTORY), *sys.path]))
    monkeypatch.setenv("HANG_TRIGGER_DIRECTORY", str(tmp_path))
    site = Site(cameras=[{"source": scene_videos[0]}], detector=detector_settings)
    results, stop = [], threading.Event()
    with start_analyser(site, CPU, 1, is_live=True) as analyser:
        server_thread = threading.Thread(target=analyser.serve, args=[results.extend, stop, lambda: 0])
        analyser.set_plan(LivePlan({"entrance": (site.cameras[0], time.monotonic())}))
        server_thread.start()
        try:
            wait_until(lambda: results)
            (stalled,) = list_analysis_processes()
            stalled.suspend() if fault == "stopped process" else (tmp_path / str(stalled.pid)).touch()
            assert wait_until(lambda: analyser.get_status().outage).endswith("made no progress for 6 s")
            assert analyser.get_status().cameras["entrance"].state == "reconnecting"
            wait_until(lambda: not analyser.get_status().outage)
            results.clear()
            analyser.set_plan(LivePlan({"entrance": (site.cameras[0], time.monotonic())}))
            wait_until(lambda: results)
            assert not stalled.is_running()
        finally:
            stop.set()
            server_thread.join()
