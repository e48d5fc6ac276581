import json
import os
import shutil
import sqlite3
from contextlib import closing

import av
import pytest
from PIL import Image

from crosscam.config.site import Site
from crosscam_workers.offline.indexing.discovery import InputFile, find_input_files
from crosscam_workers.offline.indexing.files import find_camera
from footage import write_hls, write_video

FULL_FRAME_ZONES = [[[0, 0], [1, 0], [1, 1], [0, 1]]]


def test_find_input_files_classifies_by_content_and_reports_skipped_files(tmp_path):
    recordings = ["ch1.dav", "no suffix", ".hidden.ts", "video.jpg", "notes.txt", "~x.264", os.fsdecode(b"caf\xe9.mp4")]
    for name in recordings:
        shutil.copy(write_video(tmp_path / "a.mkv", 3), tmp_path / name)
    write_video(tmp_path / "bare.bin", 3, codec="mjpeg", format="mjpeg", pix_fmt="yuvj420p")
    for name in ("1.png", "2.jfif", "3.dat"):
        Image.new("RGB", (8, 8)).save(tmp_path / name, "JPEG")
    for directory in ("data", "hls"):
        (tmp_path / directory).mkdir()
    write_hls(tmp_path / "hls", segment_seconds=6)
    for name in ("read me.txt", "data/archive.sqlite"):
        (tmp_path / name).write_text("plain words\n" * 500)
    (tmp_path / "link.mp4").symlink_to("absent")
    os.mkfifo(tmp_path / "pipe")
    input_files = find_input_files([tmp_path], tmp_path / "data")
    assert {input_file.path.name: input_file.frame for input_file in input_files if not input_file.problem} == {
        **dict.fromkeys([*recordings, "a.mkv", "bare.bin", "a0.ts"]),
        **{"1.png": 1, "2.jfif": 2, "3.dat": 3},
    }
    reported_names = [
        input_file.path.name
        for input_file in input_files
        if input_file.problem and input_file.path.name in input_file.problem
    ]
    assert reported_names == ["a.m3u8", "link.mp4", "pipe", "read me.txt"]


@pytest.mark.parametrize(
    ("file_name", "camera_option", "expected"),
    [
        ("ch1.mp4", None, ("door", 7, True)),
        ("monday.mp4", "door", ("door", 7, False)),
        ("door.mp4", None, ("door", 7, False)),
        ("ch1.mp4", "yard", ("yard", None, False)),
        ("a\\b\n\udce9.mp4", None, ("a%5Cb%0A%E9", None, False)),
    ],
)
def test_input_file_uses_settings_of_matching_camera(tmp_path, file_name, camera_option, expected):
    door = {"name": "door", "source": tmp_path / "ch1.mp4", "fps": 7, "start": "2027-01-02T09:00Z"}
    camera = find_camera(Site.model_validate({"cameras": [door]}), InputFile(tmp_path / file_name), camera_option)
    assert (camera.label, camera.fps, camera.start is not None) == expected


def test_index_applies_site_file_and_reports_skipped_files(run_crosscam, scene_videos, write_site_file, tmp_path):
    (input_directory := tmp_path / "footage").mkdir()
    (image_directory := input_directory / "masked stills").mkdir()
    shutil.copy(scene_videos[0], input_directory / os.fsdecode(b"ch\xe9.dav"))
    shutil.copy(scene_videos[1], input_directory / "masked.mp4")
    with av.open(str(scene_videos[0])) as video:
        list(video.decode(video=0))[60].to_image().save(image_directory / "1.png")
    (input_directory / "notes.txt").write_text("plain words")
    door = {"name": "ch%E9", "source": "absent.mp4", "clock_offset": -3600}
    config_path = write_site_file(
        door,
        *(
            {"source": str(path), "ignore": FULL_FRAME_ZONES}
            for path in (input_directory / "masked.mp4", image_directory)
        ),
    )
    result = run_crosscam(
        "index", input_directory, "--config", config_path, "--start", "7200", "--data-dir", tmp_path / "data", "--json"
    )
    assert (result.returncode, json.loads(result.stdout)["files_added"]) == (1, 3)
    assert "notes.txt" in result.stderr.replace("\n", "")
    with closing(sqlite3.connect(tmp_path / "data/archive.sqlite")) as archive:
        ((camera, since),) = archive.execute("SELECT camera, min(since) FROM sightings GROUP BY camera")
        (stored_site,) = archive.execute("SELECT value FROM meta WHERE key = 'site'").fetchone()
    assert (camera, since) == ("ch%E9", pytest.approx(3604.5, abs=4.5))
    assert Site.from_stored_json(stored_site).cameras[1].ignore
