import json
import subprocess

import numpy as np
import pytest

from conftest import COMMAND
from crosscam.errors import CrosscamError
from crosscam.export.boxes import build_box_table, label_boxes
from crosscam.export.identities import IdentityHistory
from crosscam.export.mot import format_mot, read_mot
from crosscam.messages.types import Event
from crosscam.tracking.tracker import TrackedBox
from crosscam_workers.offline import exporting, results
from crosscam_workers.offline.exporting import append_export, lock_export_directory, write_export
from crosscam_workers.offline.results import RunResults
from footage import run_rtsp_camera, wait_until

BOXES = [
    TrackedBox(track, frame, frame / 10, np.array([frame, 0.0, frame + 40, 100]), 1, 0, False, np.zeros(2))
    for frame in range(1, 300, 2)
    for track in (1, 2 + frame // 100)
    if not 140 < frame < 155
]


EVENTS = [
    *(Event("", "appearance", 10.0 * max(track - 2, 0), track, None, "door", track, 0.0) for track in range(1, 5)),
    Event("", "merge", 24, 3, 4),
    Event("", "merge", 26, 2, 3),
    Event("", "split", 29, 5, 1, "door", 1, 7.0, 12.0),
]


@pytest.fixture
def run_results(monkeypatch):
    monkeypatch.setattr(results, "_WINDOW_ROW_COUNT", 25)
    run_results = RunResults(["door", "empty"])
    run_results.add_boxes("door", BOXES)
    run_results.add_events(EVENTS)
    return run_results


def test_windowed_export_equals_single_pass_export(run_results, tmp_path):
    write_export(tmp_path, run_results, {})
    for name, delay in (("door.txt", np.inf), ("live/door.txt", 2)):
        expected = label_boxes("door", build_box_table(BOXES), IdentityHistory(EVENTS), delay)
        assert (tmp_path / name).read_text() == format_mot(expected)
    assert (tmp_path / "empty.txt").read_text() == ""
    assert [Event(**json.loads(line)) for line in (tmp_path / "events.jsonl").open()] == EVENTS
    assert max(map(len, run_results.read_windows("door"))) < 100
    assert run_results.list_visit_intervals() == {
        1: {"door": [(0.1, 6.9), (12.1, 29.9)]},
        2: {"door": [(0.1, 29.9)]},
        5: {"door": [(7.1, 11.9)]},
    }


def test_appended_export_converges_to_complete_export(run_results, tmp_path, monkeypatch):
    monkeypatch.setattr(exporting, "_APPEND_INTERVAL_SECONDS", 0.05)
    monkeypatch.setattr(exporting, "_APPEND_DELAY_SECONDS", 0.5)
    write_export(tmp_path / "complete", run_results, {})
    (tmp_path / "live").mkdir()
    names = "door.txt", "live/door.txt", "events.jsonl"
    with append_export(tmp_path, run_results):
        wait_until(lambda: (tmp_path / "live/empty.txt").exists(), 30)
        wait_until(
            lambda: all((tmp_path / name).read_text() == (tmp_path / "complete" / name).read_text() for name in names),
            30,
        )
    assert json.loads((tmp_path / "summary.json").read_text())["complete"] is False


def test_second_run_cannot_lock_export_directory(tmp_path):
    (tmp_path / "live").mkdir()
    with (
        lock_export_directory(tmp_path),
        pytest.raises(CrosscamError, match="another run"),
        lock_export_directory(tmp_path),
    ):
        pass


def test_killed_live_run_leaves_export_that_next_run_preserves(scene_videos, write_site_file, tmp_path):
    export = tmp_path / "out"
    with run_rtsp_camera(scene_videos[0], tmp_path) as url:
        config = write_site_file({"name": "door", "source": url})
        command = [COMMAND, "run", "--config", config, "--data-dir", tmp_path / "data", "--export", export]
        with subprocess.Popen([*command, "--no-console"]) as run:
            try:
                wait_until(lambda: (export / "door.txt").exists() and (export / "door.txt").stat().st_size)
            finally:
                run.kill()
    with lock_export_directory(export):
        killed = export / "interrupted-1"
    identities = {json.loads(line)["identity"] for line in (killed / "events.jsonl").open()}
    assert set() < set(read_mot(killed / "door.txt")[:, 1]) <= identities
    assert [path.name for path in export.rglob("*.*") if killed not in path.parents] == []
