"""The search, index, watch, alerts and forget commands, run as subprocesses on the demo scene."""

import json
import shutil
import subprocess

import av
import pytest
import yaml
from PIL import Image

from conftest import COMMAND
from crosscam.archive.database import Archive
from crosscam_workers.offline.demo.scene import write_demo_videos
from footage import wait_until

RULES = [
    {"when": "enters", "name": "right <b>side", "cameras": ["entrance"], "zone": [[0.6, 0], [1, 0], [1, 1], [0.6, 1]]},
    {"when": "stays", "cameras": ["hall"], "seconds": 3},
    {"when": "moves", "from": ["entrance"], "to": ["hall"]},
]


def save_frame(video, frame_number, path):
    with av.open(str(video)) as container:
        list(container.decode(video=0))[frame_number - 1].to_image().save(path)
    return path


@pytest.fixture(scope="module")
def run_json(run_crosscam):
    def run_command(*arguments):
        result = run_crosscam(*arguments, "--json")
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    return run_command


@pytest.fixture(scope="module")
def site_directory(tmp_path_factory, run_json, scene_videos, detector_settings):
    """A finished two-camera run with the first person on the watchlist, and two frames that show that person."""
    directory = tmp_path_factory.mktemp("found")
    site = {"name": "shop", "cameras": [{"source": str(video)} for video in scene_videos[:2]], "rules": RULES}
    (directory / "site.yaml").write_text(yaml.safe_dump(site | {"detector": detector_settings}))
    save_frame(scene_videos[0], 46, directory / "two.png")
    options = "--config", directory / "site.yaml", "--data-dir", directory / "data"
    run_json("watch", "add", save_frame(scene_videos[0], 16, directory / "one.jpg"), "--label", "[red]=1+1", *options)
    run_json("run", *options)
    return directory


def test_search_by_image_finds_person_in_each_camera(run_json, run_crosscam, site_directory):
    data_option = "--data-dir", site_directory / "data"
    rows = run_json("search", site_directory / "one.jpg", "--sheet", site_directory / "sheet.png", *data_option)
    assert sorted((row["identity"], row["camera"]) for row in rows if row["likely"]) == [(1, "entrance"), (1, "hall")]
    assert rows[0].keys() >= {"identity", "camera", "time", "frame", "box", "score"}
    assert Image.open(site_directory / "sheet.png").width > 128 * len(rows)
    assert [
        row["identity"] for row in run_json("search", "--identity", 1, "--camera", "hall", "--top", 1, *data_option)
    ] == [1]
    result = run_crosscam("search", site_directory / "one.jpg", "--box", "400,0,60,120", *data_option)
    assert "Nobody is a likely match" in result.stderr


def test_search_requires_selection_among_several_people(run_json, run_crosscam, site_directory):
    arguments = "search", site_directory / "two.png", "--data-dir", site_directory / "data"
    result = run_crosscam(*arguments, stdin=subprocess.DEVNULL)
    assert (result.returncode, result.stdout) == (1, "")
    box = result.stderr.split("2: --box ")[1].split()[0]
    assert run_json(*arguments, "--person", 2) == run_json(*arguments, "--box", box)
    assert run_json(*arguments, "--person", 2)[0]["identity"] == 1


def test_alerts_lists_each_rule_and_resumes_by_name(run_json, run_crosscam, site_directory):
    alerts = run_json("alerts", "--data-dir", site_directory / "data")
    watch_alerts = [
        (alert["camera"], alert["identity"], alert["label"]) for alert in alerts if alert["when"] == "watched"
    ]
    assert watch_alerts == [("entrance", 1, "[red]=1+1"), ("hall", 1, "[red]=1+1")]
    zone_alerts = [alert for alert in alerts if alert["rule"] == "right <b>side"]
    assert len({alert["identity"] for alert in zone_alerts}) == len(zone_alerts) > 0
    assert all(alert["box"][0] + alert["box"][2] / 2 >= 0.6 * 480 - 0.1 for alert in zone_alerts)
    assert {"stays", "moves"} <= {alert["when"] for alert in alerts}
    assert all(alert["crop_jpeg"].startswith("/9j/") for alert in alerts)
    subscriber_arguments = "alerts", "--no-follow", "--name", "desk", "--data-dir", site_directory / "data"
    assert ["[red]=1+1" in run_crosscam(*subscriber_arguments).stdout for _ in range(2)] == [True, False]


def test_forget_erases_person_of_stopped_site_and_is_audited(run_json, run_crosscam, site_directory, tmp_path):
    data_option = "--data-dir", shutil.copytree(site_directory / "data", tmp_path / "data")
    (watch,) = run_json("watch", "list", *data_option)
    run_json("watch", "remove", watch["id"], *data_option)
    assert run_json("forget", 1, *data_option)["appearances"] == 2
    assert not [
        row
        for row in run_json("search", site_directory / "one.jpg", *data_option)
        if row["likely"] or row["identity"] == 1
    ]
    assert 1 not in {alert["identity"] for alert in run_json("alerts", *data_option)}
    audit_text = "".join(path.read_text() for path in (tmp_path / "data" / "audit").iterdir())
    assert {json.loads(line)["action"] for line in audit_text.splitlines()} == {
        "watch add",
        "watch remove",
        "forget",
        "search",
    }
    assert "red" not in audit_text
    assert run_json("status", *data_option)["problems"] == ["the site is not running"]


def test_invalid_arguments_print_one_error_line(run_crosscam, site_directory):
    cases = {
        "search one.jpg --data-dir absent": "there is no archive in absent",
        "search site.yaml --data-dir data": "site.yaml is not an image",
        "search one.jpg --box 1,2,3 --data-dir data": "expected X,Y,W,H",
        "search one.jpg --sheet one.jpg --data-dir data": "would be overwritten",
        "search --identity 99 --data-dir data": "no person 99",
        "search --identity 1 --camera roof --data-dir data": "camera named 'roof'",
        "search --identity 1 --since yesterday --data-dir data": "is not a time",
        "watch add --identity 1 --expires 999d --data-dir data": "365 days",
        "watch remove nothing --data-dir data": "no entry 'nothing'",
        "status --data-dir absent": "no site has run in absent",
        "index absent --data-dir data": "absent does not exist",
    }
    for arguments, expected_message in cases.items():
        result = run_crosscam(*arguments.split(), cwd=site_directory)
        assert (result.returncode, len(result.stderr.splitlines())) == (1, 1), result.stderr
        assert expected_message in result.stderr


def test_index_skips_known_files_and_continues_after_invalid_file(
    run_json, run_crosscam, site_directory, scene_videos, tmp_path
):
    (image_directory := tmp_path / "footage" / "lobby").mkdir(parents=True)
    shutil.copy(site_directory / "two.png", image_directory / "10.PNG")
    shutil.copy(site_directory / "one.jpg", image_directory / "9.jpg")
    # An empty MP4 box changes the file's hash, so it differs from the recording that is already archived.
    (image_directory.parent / "hall.mp4").write_bytes(scene_videos[1].read_bytes() + b"\0\0\0\x08free")
    data_option = "--data-dir", shutil.copytree(site_directory / "data", tmp_path / "data")
    assert (
        run_json("index", image_directory.parent, "--start", "2027-01-02T09:00:00Z", *data_option)["files_added"] == 3
    )
    shutil.copy(site_directory / "one.jpg", image_directory / "copy.jpg")
    (image_directory / "z.jpg").write_text("words")
    result = run_crosscam("index", image_directory.parent, "--json", *data_option)
    assert (result.returncode, "z.jpg is not an image" in result.stderr) == (1, True)
    assert json.loads(result.stdout).items() >= {"files_known": 4, "files_failed": 1, "appearances": 0}.items()
    rows = [
        row
        for row in run_json("search", site_directory / "one.jpg", "--since", "2027-01-01", *data_option)
        if row["likely"]
    ]
    assert sorted((row["camera"], row["file"][-5:]) for row in rows) == [
        ("hall", "l.mp4"),
        ("lobby", "0.PNG"),
        ("lobby", "9.jpg"),
    ]
    assert {row["frame"] for row in rows if row["camera"] == "lobby"} == {1, 2}
    assert min(row["identity"] for row in rows) > 4


def test_killed_index_resumes_from_checkpoint(run_json, site_directory, tmp_path):
    video, data_directory = write_demo_videos(tmp_path / "scene")[1], tmp_path / "data"
    arguments = "index", video, "--config", site_directory / "site.yaml", "--data-dir", data_directory
    with subprocess.Popen([COMMAND, *arguments]) as process:
        wait_until(
            lambda: (
                (data_directory / "archive.sqlite").exists()
                and Archive(data_directory).fetch_value("SELECT reached FROM origins")
            ),
            300,
        )
        process.kill()
    checkpoint_time, last_id = (
        Archive(data_directory).fetch_value(f"SELECT {query}")
        for query in ("reached FROM origins", "max(id) FROM sightings")
    )
    assert checkpoint_time < 18
    assert run_json(*arguments)["files_added"] == 1
    assert (
        Archive(data_directory).fetch_value("SELECT min(since) FROM sightings WHERE id > ?", last_id) > checkpoint_time
    )
