"""Running the manual's examples. docs/python.md and the research pages have their own tests."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

import cv2
import pytest
import redis

from crosscam.client import Subscription
from crosscam.detection.models import DetectorUnavailableError, resolve_detector_model
from manual.pages import read_code_blocks
from people import create_tracklet

EXAMPLE_REDIS_URL = "redis://localhost:6379"


class StopExampleError(Exception):
    """Ends an example's infinite loop."""


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    """The current directory for examples that use the default detector."""
    try:
        resolve_detector_model("yolo26n.pt")
    except DetectorUnavailableError:
        pytest.skip("needs yolo26n.pt, the default detector")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def example_footage(working_directory, scene_videos):
    """The README's files: two recordings, and an image of the only person at the door after 0.6 s."""
    for name, video_path in zip(("door.mp4", "hall.mp4"), scene_videos, strict=False):
        Path(name).symlink_to(video_path)
    video = cv2.VideoCapture("door.mp4")
    video.set(cv2.CAP_PROP_POS_MSEC, 600)
    cv2.imwrite("photo.jpg", video.read()[1])


def run_shell_block(block):
    """Run `block` without `crosscam console`, which never exits, and return its standard output."""
    script = "\n".join(line for line in block.splitlines() if not line.startswith("crosscam console"))
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    result = subprocess.run(["bash", "-ec", script], env=environment, capture_output=True, text=True, timeout=900)
    assert result.returncode == 0, result.stderr
    return result.stdout


def list_likely_matches(search_output):
    """Return the identity and camera of each row that is marked as likely."""
    return {tuple(line.split()[:2]) for line in search_output.splitlines() if "likely" in line}


def run_redis_example(page_name, redis_url, print_line):
    (block,) = read_code_blocks(page_name, "python")
    assert EXAMPLE_REDIS_URL in block
    with contextlib.suppress(StopExampleError):
        exec(block.replace(EXAMPLE_REDIS_URL, redis_url), {"print": print_line})


def test_tutorial_commands_give_described_results(working_directory):
    (site_file,) = read_code_blocks("docs/tutorial.md", "yaml")
    Path("site.yaml").write_text(site_file)
    blocks = [block for block in read_code_blocks("docs/tutorial.md", "sh") if "pip install" not in block]
    _, _, search_output, alert_output, erasure_output, _ = map(run_shell_block, blocks)
    expected_search_output = read_code_blocks("docs/tutorial.md", "text")[1]
    assert list_likely_matches(search_output) == list_likely_matches(expected_search_output) != set()
    assert Path("found.png").is_file()
    assert (alert_output.count(" watched: "), alert_output.count(" yard-entry: ")) == (3, 3)
    assert "Erased person 1" in erasure_output


def test_readme_commands_find_person_in_recordings(example_footage):
    (block,) = [block for block in read_code_blocks("README.md", "sh") if "door.mp4" in block]
    assert {camera for _, camera in list_likely_matches(run_shell_block(block))} == {"door", "hall"}
    assert Path("site.mp4").is_file()


def test_readme_python_example_tracks_both_cameras(example_footage):
    (block,) = read_code_blocks("README.md", "python")
    variables = {}
    exec(block, variables)
    assert set(variables["table"]["camera"]) == {"door", "hall"}


def test_subscription_example_acknowledges_alerts(running_site):
    running_site.add_watch(1)
    running_site.process_observations(create_tracklet(1, "door", 1, 100), create_tracklet(1, "door", 2, 200))

    def stop_at_second_alert(alert):
        if alert.sequence == 2:
            raise StopExampleError

    run_redis_example("docs/alerts.md", running_site.redis_context.url, stop_at_second_alert)
    with Subscription(running_site.redis_context.url, "pager") as alerts:
        assert [alert.sequence for alert in alerts.poll()] == [2]


def test_event_example_prints_each_event_once(running_site, monkeypatch):
    running_site.process_observations(create_tracklet(1, "door", 1, 100), create_tracklet(2, "door", 2, 200))
    expected_events, printed_events = running_site.read_events(), []
    read_streams = redis.Redis.xread

    def read_until_empty(client, streams, block):
        response = read_streams(client, streams)
        if not response or len(printed_events) > len(expected_events):
            raise StopExampleError
        return response

    monkeypatch.setattr(redis.Redis, "xread", read_until_empty)
    run_redis_example("docs/messages.md", running_site.redis_context.url, lambda _, event: printed_events.append(event))
    assert printed_events == expected_events != []
