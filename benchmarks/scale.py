"""CPU and memory cost of 2 and 20 static 1080p cameras relative to decoding, and the latency of a first detection.

Usage: scale.py PHOTO (needs ffmpeg)
The photo is encoded with sensor noise as H.264 at 25 frames per second and 4 Mbit/s without B-frames, like a camera
stream. Each camera count is measured in a new process.
"""

import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import av
import cv2
import numpy as np
import psutil

from crosscam.common.timing import Stopwatch
from crosscam.config.site import Site
from crosscam.inference.device import choose_device
from crosscam_workers.ingest.analysis.frame_loop import FrameLoop, create_box_result
from crosscam_workers.offline.demo.figures import load_sprites
from crosscam_workers.offline.offline_ingest import open_multiplexer
from crosscam_workers.runtime.models import load_models

CLIP_SECONDS, ENTRY_SECONDS = 2, 1.02
ENCODER_OPTIONS = ["-pix_fmt", "yuv420p", "-preset", "veryfast", "-b:v", "4M", "-bf", "0", "-g", "50"]


def run_ffmpeg(*arguments):
    subprocess.run(["ffmpeg", "-v", "error", *map(str, arguments)], check=True)


def measure_decoding(video):
    """Return the CPU seconds per second of video."""
    with av.open(str(video)) as container:
        container.streams.video[0].codec_context.thread_count = 1
        start_cpu_seconds = time.process_time()
        frame_count = sum(1 for _ in container.decode(video=0))
    return (time.process_time() - start_cpu_seconds) / frame_count * 25


def measure_tracking(video, camera_count):
    """Return CPU seconds per second of video, peak RSS in bytes, and each track's first box time and report time."""
    site = Site(cameras=[{"name": str(number), "source": video} for number in range(camera_count)])
    device, process, peak_bytes, tracks = choose_device("cpu"), psutil.Process(), 0, {}
    models = load_models(site, device, [(1080, 1920)])

    def on_frame(frame, boxes):
        nonlocal peak_bytes
        if frame.number % 25 == 1:
            peak_bytes = max(peak_bytes, process.memory_info().rss)
        for box in boxes:
            tracks.setdefault(box.track, (box.time, frame.time))
        return create_box_result(frame, boxes)

    with open_multiplexer(site, site.detector.fps, np.inf) as multiplexer:
        start_cpu_seconds = time.process_time()
        FrameLoop(site, models, Stopwatch(), create_result=on_frame).run(
            multiplexer, 4 * device.core_count, lambda _: None
        )
        return (
            (time.process_time() - start_cpu_seconds) / multiplexer.footage_seconds,
            peak_bytes,
            list(tracks.values()),
        )


def measure_tracking_in_subprocess(*arguments):
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(measure_tracking, *arguments).result()


def main(directory):
    clip_path, static_path, entry_path, sprite_path = (
        Path(directory, name) for name in ("clip.mp4", "still.mp4", "entry.mp4", "person.png")
    )
    input_options, noise_filter = ["-loop", 1, "-framerate", 25, "-i", sys.argv[1]], "noise=c0s=4:c0f=t"
    run_ffmpeg(
        *input_options, "-t", CLIP_SECONDS, "-vf", f"scale=1920:1080,{noise_filter}", *ENCODER_OPTIONS, clip_path
    )
    run_ffmpeg("-stream_loop", 9, "-i", clip_path, "-c", "copy", static_path)
    cv2.imwrite(str(sprite_path), (255 * load_sprites()[0][..., [2, 1, 0, 3]]).astype(np.uint8))
    overlay_filter = f"[1]scale=-1:300[p];[0][p]overlay='300+300*(t-1)':600:enable='gte(t,{ENTRY_SECONDS})'"
    run_ffmpeg("-i", clip_path, "-i", sprite_path, "-filter_complex", overlay_filter, *ENCODER_OPTIONS, entry_path)
    decode_cost, peak_sizes = measure_decoding(static_path), []
    print(f"decoding alone: {1000 * decode_cost:.1f} ms per second of video")
    for camera_count in (2, 20):
        cost, peak_bytes, tracks = measure_tracking_in_subprocess(static_path, camera_count)
        peak_sizes.append(peak_bytes)
        print(
            f"{camera_count} cameras: {1000 * cost:.1f} ms, {cost / decode_cost:.2f}×, "
            f"{peak_bytes / 1e6:.0f} MB, {len(tracks)} tracks"
        )
    print(f"each additional camera: {(peak_sizes[1] - peak_sizes[0]) / 18e6:.0f} MB")
    for first_box_time, report_time in measure_tracking_in_subprocess(entry_path, 1)[2]:
        print(
            f"new person: first box after {first_box_time - ENTRY_SECONDS:.2f} s, "
            f"reported after {report_time - ENTRY_SECONDS:.2f} s"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(temporary_directory)
