import json

import pytest

from crosscam_workers.offline.exporting import lock_export_directory, write_export
from crosscam_workers.offline.results import RunResults


def export_run(directory, camera, is_live):
    (directory / "live").mkdir(exist_ok=True)
    with lock_export_directory(directory, is_live):
        write_export(directory, RunResults([camera]), {"complete": True, "live": is_live, "camera": camera})


def list_files(directory):
    return sorted(str(path.relative_to(directory)) for path in directory.rglob("*") if path.is_file())


@pytest.mark.parametrize(("was_live", "is_live"), [(True, True), (True, False), (False, True)])
def test_run_moves_previous_export_if_either_is_live(tmp_path, was_live, is_live):
    export_run(tmp_path, "door", was_live)
    expected = list_files(tmp_path)
    (tmp_path / "notes.txt").touch()
    export_run(tmp_path, "hall", is_live)
    assert list_files(tmp_path / "previous-1") == expected
    assert json.loads((tmp_path / "previous-1" / "summary.json").read_text())["camera"] == "door"
    assert sorted(path.name for path in tmp_path.glob("*.txt")) == ["hall.txt", "notes.txt"]


def test_each_live_restart_uses_next_free_number(tmp_path):
    for camera in ("door", "hall", "yard"):
        export_run(tmp_path, camera, True)
    assert [name for name in list_files(tmp_path) if name.endswith(".txt") and "live" not in name] == [
        "previous-1/door.txt",
        "previous-2/hall.txt",
        "yard.txt",
    ]


def test_run_of_recordings_replaces_export_of_recordings(tmp_path):
    export_run(tmp_path, "door", False)
    export_run(tmp_path, "door", False)
    assert list_files(tmp_path) == ["door.txt", "events.jsonl", "live/door.txt", "summary.json"]
