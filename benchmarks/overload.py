"""Latency, memory and per-camera frame drops with twice as many live cameras as this machine can process.

Usage: overload.py VIDEO [SECONDS] (needs ffmpeg and mediamtx)
The video is streamed to an RTSP server on loopback. Every camera reads that stream, so frames arrive simultaneously.
"""

import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import av
import numpy as np
import psutil

from crosscam.common.timing import Stopwatch
from crosscam.common.urls import encode_credentials
from crosscam.config.site import Site
from crosscam.inference.device import choose_device
from crosscam_workers.ingest.analysis.frame_loop import FrameLoop, create_box_result
from crosscam_workers.offline.bench import measure_throughput, replicate_cameras
from crosscam_workers.offline.offline_ingest import open_multiplexer
from crosscam_workers.runtime.models import load_models

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from footage import run_rtsp_server

VIDEO, SECONDS = sys.argv[1], float(sys.argv[2]) if sys.argv[2:] else 60
with av.open(VIDEO) as container:
    FPS = float(container.streams.video[0].average_rate)
device, site, process = choose_device(), Site(cameras=[{"source": VIDEO}]), psutil.Process()
models = load_models(site, device, [])
camera_count = round(2 * measure_throughput(replicate_cameras(site, device), device, 8).cameras)
frame_records, rss_megabytes = defaultdict(list), []


def on_frame(frame, boxes):
    frame_records[frame.camera].append((time.time(), frame.time, frame.number))
    rss_megabytes.append(process.memory_info().rss / 1e6)
    return create_box_result(frame, boxes)


with tempfile.TemporaryDirectory() as directory, run_rtsp_server(Path(directory)) as server:
    ffmpeg_options = [
        "-re",
        "-stream_loop",
        "-1",
        "-i",
        VIDEO,
        "-an",
        "-c",
        "copy",
        "-f",
        "rtsp",
        "-rtsp_transport",
        "tcp",
    ]
    with subprocess.Popen(
        ["ffmpeg", "-v", "error", "-nostdin", *ffmpeg_options, encode_credentials(f"{server}/door")]
    ) as player:
        try:
            time.sleep(1)
            site = Site(cameras=[{"name": str(number), "source": f"{server}/door"} for number in range(camera_count)])
            with open_multiplexer(site, site.detector.fps, SECONDS) as multiplexer:
                FrameLoop(site, models, Stopwatch(), create_result=on_frame).run(
                    multiplexer, 4 * device.core_count, lambda _: None
                )
                health = multiplexer.get_health().values()
        finally:
            player.kill()

latencies, hidden_latencies = [], []
for analysis_times, capture_times, frame_numbers in (np.array(rows).T for rows in frame_records.values()):
    latencies += list(analysis_times - capture_times)
    # Latency before the capture timestamp shows as a drift of the capture times against the frame numbers.
    lags = capture_times - frame_numbers / FPS
    hidden_latencies.append((lags - np.minimum.accumulate(lags)).max())
frame_counts, dropped_counts = np.array([(camera.frames, camera.dropped) for camera in health]).T
dropped_fraction = dropped_counts.sum() / (dropped_counts + frame_counts).sum()
print(f"{camera_count} cameras for {SECONDS:g} s; {dropped_fraction:.0%} of frames dropped")
print(
    f"latency: median {np.median(latencies):.2f} s, maximum {max(latencies):.2f} s, "
    f"hidden {max(hidden_latencies):.2f} s"
)
print(f"frames analysed per camera: {frame_counts.min()} to {frame_counts.max()}")
print("peak MB in each quarter:", *(round(part.max()) for part in np.array_split(np.array(rss_megabytes), 4)))
