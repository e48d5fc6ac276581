"""The code blocks of docs/python.md, and the example script."""

import re
import runpy
from pathlib import Path

import cv2
import pytest

from crosscam.api.site import load_site

ROOT = Path(__file__).parents[2]
BLOCKS = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "python.md").read_text(), re.DOTALL)


@pytest.fixture(autouse=True)
def video_directory(renderer, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for camera, sprite in (("door", 0), ("hall", 1)):
        writer = cv2.VideoWriter(f"{camera}.mp4", cv2.VideoWriter.fourcc(*"mp4v"), 2.5, (480, 240))
        for index in range(2):
            writer.write(renderer.render_frame({sprite: 40 + 5 * index})[0])
        writer.release()
    cv2.imwrite("door.jpg", renderer.render_frame({0: 40})[0])
    for name, sprite in (("query", 1), ("first", 0), ("second", 1)):
        cv2.imwrite(f"{name}.jpg", renderer.crops[sprite])


def test_blocks_without_ultralytics(detector_settings, monkeypatch):
    monkeypatch.setattr(
        "crosscam.api.tracker.load_site", lambda site: load_site({"detector": detector_settings} | (site or {}))
    )
    variables = {}
    for block in BLOCKS:
        if "model(" not in block:
            exec(block, variables)
    assert set(variables["table"].camera) == {"door", "hall"}
    assert variables["ranking"].tolist() == [[1, 0]]


def test_blocks_with_ultralytics(yolo_weights):
    Path("yolo26n.pt").symlink_to(yolo_weights)
    ultralytics_block, supervision_block = (block for block in BLOCKS if "model(" in block)
    variables = {}
    exec(BLOCKS[0].partition("\ntracker =")[0] + ultralytics_block, variables)
    assert variables["tracked"].boxes.id.tolist() == [1]
    exec(supervision_block, variables)
    assert variables["tracked"].tracker_id.tolist() == [1]


def test_example_writes_annotated_video(yolo_weights):
    annotate_videos = runpy.run_path(str(ROOT / "examples" / "annotate_video.py"))["annotate_videos"]
    annotate_videos(str(yolo_weights), Path("out"), [Path("door.mp4")])
    original, annotated = cv2.VideoCapture("door.mp4"), cv2.VideoCapture("out/door.mp4")
    changed_counts = [(cv2.absdiff(original.read()[1], annotated.read()[1]) > 40).sum() for _ in range(2)]
    assert changed_counts[0] < 200 < changed_counts[1]
