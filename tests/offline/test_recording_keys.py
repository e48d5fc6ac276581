import http.server
import shutil
import threading
from contextlib import contextmanager
from functools import partial

import av
import pytest

from crosscam.archive.database import Archive
from crosscam.config.source import Source
from crosscam_workers.offline.recording_keys import compute_recording_key
from footage import serve_http, write_hls, write_video


@contextmanager
def serve_directory(directory):
    with serve_http(partial(http.server.SimpleHTTPRequestHandler, directory=directory)) as url:
        yield url


def compute_url_key(url, stop=None):
    return compute_recording_key(Source("stream", url), stop or threading.Event())


def test_url_key_depends_on_content_and_not_on_url(tmp_path):
    shutil.copy(write_video(tmp_path / "latest.mkv"), tmp_path / "copy.mkv")
    with serve_directory(tmp_path) as url:
        key = compute_url_key(f"{url}/latest.mkv")
        assert key and key == compute_url_key(f"{url}/copy.mkv?signature=1")
        write_video(tmp_path / "latest.mkv", frame_count=31)
        assert compute_url_key(f"{url}/latest.mkv") not in (key, None)


def test_playlist_key_depends_on_segments(tmp_path):
    write_hls(tmp_path)
    with serve_directory(tmp_path) as url:
        key = compute_url_key(f"{url}/a.m3u8")
        assert key and key == compute_url_key(f"{url}/a.m3u8")
        shutil.copy(tmp_path / "a4.ts", tmp_path / "a5.ts")
        assert compute_url_key(f"{url}/a.m3u8") not in (key, None)


@pytest.mark.parametrize("reason", ["missing", "live", "stopped"])
def test_url_has_no_key_unless_read_to_its_end(tmp_path, reason):
    stop = threading.Event()
    if reason != "missing":
        write_hls(tmp_path, **({"hls_flags": "omit_endlist"} if reason == "live" else {}))
    if reason == "stopped":
        stop.set()
    with serve_directory(tmp_path) as url:
        assert compute_url_key(f"{url}/a.m3u8", stop) is None


def test_url_that_is_run_twice_is_archived_once(run_crosscam, scene_videos, write_site_file, tmp_path):
    def run_and_list_tracklets(config):
        result = run_crosscam("run", "--config", config, "--data-dir", tmp_path / "data")
        assert result.returncode == 0, result.stderr
        return Archive(tmp_path / "data").execute("SELECT since, identity FROM sightings ORDER BY 1, 2").fetchall()

    write_matroska_copy(scene_videos[0], tmp_path / "door.mkv")
    with serve_directory(tmp_path) as url:
        config = write_site_file({"name": "door", "source": f"{url}/door.mkv"})
        expected = run_and_list_tracklets(config)
        assert run_and_list_tracklets(config) == expected != []


def write_matroska_copy(input_path, output_path):
    """Remux a video. Unlike MP4, Matroska can be read from a server that does not support range requests."""
    with av.open(input_path) as source, av.open(output_path, "w") as output:
        stream = output.add_stream_from_template(source.streams.video[0])
        for packet in source.demux(video=0):
            if packet.size:
                packet.stream = stream
                output.mux(packet)
