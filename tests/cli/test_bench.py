import json
import time
from dataclasses import replace

import pytest
from typer.testing import CliRunner

from crosscam.config.site import Site
from crosscam.errors import CrosscamError
from crosscam.inference.device import Device, choose_device
from crosscam_workers.cli.main import app
from crosscam_workers.offline import bench
from footage import find_free_port, run_rtsp_camera


def run_bench(site_path, seconds, *options):
    arguments = ["bench", "--config", str(site_path), "--seconds", str(seconds), "--device", "cpu", *options]
    return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout


def test_replicate_cameras_repeats_recordings_to_saturate_cores():
    site = Site(cameras=[{"source": name} for name in ("a.mp4", "b.mp4", "c.mp4")])
    cameras = bench.replicate_cameras(site, Device("cpu", 4)).cameras
    assert [camera.source.address for camera in cameras] == ["a.mp4", "b.mp4", "c.mp4"] * 3
    assert len({camera.label for camera in cameras}) == 9


def test_bench_measures_recordings_by_wall_time_and_reports_stages(write_site_file, scene_videos):
    start_time = time.perf_counter()
    result = json.loads(run_bench(write_site_file(scene_videos[0]), 1, "--json"))
    assert 0 < result["seconds"] < time.perf_counter() - start_time
    assert not result["estimated"]
    assert result["footage_seconds"] == pytest.approx(2 * choose_device("cpu").core_count)
    assert result["cameras"] == pytest.approx(result["footage_seconds"] / result["seconds"], rel=0.05, abs=0.1)
    assert all(result["stages"][stage] > 0 for stage in ("decode", "detect", "embed"))
    assert {"motion", "track"} <= result["stages"].keys()


def test_bench_estimates_live_camera_count_from_cpu_time(write_site_file, scene_videos, tmp_path, monkeypatch):
    analyse_first_seconds = bench.analyse_first_seconds

    def analyse_with_fixed_cpu_time(*arguments):
        """Report one fortieth of all cores per camera. By wall time, one live camera would give about 1."""
        status = analyse_first_seconds(*arguments)
        assert status.cpu_seconds > 0
        return replace(status, cpu_seconds=status.footage_seconds * choose_device("cpu").core_count / 40)

    monkeypatch.setattr(bench, "analyse_first_seconds", analyse_with_fixed_cpu_time)
    with run_rtsp_camera(scene_videos[0], tmp_path) as url:
        last_line = run_bench(write_site_file(url), 3).splitlines()[-1]
    assert last_line.startswith("40 cameras in real time, estimated from the CPU time")


def test_bench_names_camera_without_frames(write_site_file):
    with pytest.raises(CrosscamError, match=r"door.* no frames.*Connection refused"):
        run_bench(write_site_file(f"rtsp://127.0.0.1:{find_free_port()}/door"), 1)
