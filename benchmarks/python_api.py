"""IDF1 and speed of `crosscam.MultiCameraTracker` relative to `crosscam run`, on the same recordings.

Usage: python_api.py SITES [REPEATS]
SITES contains a directory for each site, with <camera>.mp4 and gt/<camera>.txt. One thread passes every frame to the
API, as a BGR array from OpenCV or as a PyAV frame, with and without `background_detection`. Times exclude loading the
models. Of several repeats, the fastest is reported. The time within `update` and `finish` alone is omitted for
background detection, which continues during the caller's decoding.
"""

import heapq
import itertools
import json
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import av
import cv2
import numpy as np

import crosscam
from crosscam.common.timing import Stopwatch
from crosscam.config.site import DetectorSettings
from crosscam.evaluation.site import score_site
from crosscam.export.mot import read_mot_directory


@dataclass(frozen=True)
class Measurement:
    seconds: float
    box_tables: dict[str, np.ndarray]
    call_seconds: float | None = None


def read_opencv_frames(path):
    capture = cv2.VideoCapture(path)
    fps = capture.get(cv2.CAP_PROP_FPS)
    for index in itertools.count():
        is_read, frame = capture.read()
        if not is_read:
            return
        yield index / fps, path.stem, frame


def read_pyav_frames(path):
    with av.open(path) as container:
        for frame in container.decode(video=0):
            yield frame.time, path.stem, frame


def measure_command(videos):
    with tempfile.TemporaryDirectory() as directory:
        command = [Path(sys.executable).with_name("crosscam"), "run", *videos, "--export", directory, "--json"]
        summary = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
        return Measurement(summary["seconds"], read_mot_directory(Path(directory)))


def measure_api(videos, read_frames, background_detection):
    tracker = crosscam.MultiCameraTracker(detector=DetectorSettings().model, background_detection=background_detection)
    start_time, stopwatch = time.perf_counter(), Stopwatch()
    for timestamp, camera, frame in heapq.merge(*map(read_frames, videos)):
        with stopwatch("calls"):
            tracker.update(camera, frame, timestamp)
    with stopwatch("calls"):
        table = tracker.finish()
    seconds = time.perf_counter() - start_time
    columns = "frame", "identity", "timestamp", "left", "top", "right", "bottom"
    rows = np.column_stack([table[column] for column in columns])
    box_tables = {video.stem: rows[table["camera"] == video.stem] for video in videos}
    return Measurement(seconds, box_tables, None if background_detection else stopwatch.get_totals()["calls"][0])


def measure_methods(videos):
    measurements = {"`crosscam run`": measure_command(videos)}
    for decoder, read_frames in (("PyAV", read_pyav_frames), ("OpenCV", read_opencv_frames)):
        measurements[f"API, {decoder}, background"] = measure_api(videos, read_frames, background_detection=True)
        measurements[f"API, {decoder}"] = measure_api(videos, read_frames, background_detection=False)
    return measurements


def main(root, repeat_count=1):
    print("| Site | Method | IDF1 | Time with decoding (speed) | Time of the calls alone (speed) |")
    print("|---|---|---|---|---|")
    for site in sorted(path.parent for path in Path(root).glob("*/gt")):
        videos, ground_truth = sorted(site.glob("*.mp4")), read_mot_directory(site / "gt")
        repeats = [measure_methods(videos) for _ in range(int(repeat_count))]
        command_seconds = min(repeat["`crosscam run`"].seconds for repeat in repeats)
        for method in repeats[0]:
            fastest = min((repeat[method] for repeat in repeats), key=lambda measurement: measurement.seconds)
            idf1 = score_site(ground_truth, fastest.box_tables)["IDF1"]
            times = [
                f"{seconds:.1f} s ({command_seconds / seconds:.0%})" if seconds else ""
                for seconds in (fastest.seconds, fastest.call_seconds)
            ]
            print("|", " | ".join([site.name, method, f"{idf1:.1f}", *times]), "|", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
