"""The boxes lost by motion-gated detection, compared with detection on every full frame.

Usage: skipping.py SECONDS VIDEO... (needs ffmpeg)
Each video is measured unmodified, and with noise, flicker, camera shake and low light.
"""

import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from crosscam.common.timing import Stopwatch
from crosscam.config.site import Site
from crosscam.detection.detections import compute_iou_matrix
from crosscam.inference.device import choose_device
from crosscam.tracking.camera_tracker import CameraTracker, track_frames
from crosscam.tracking.tracker import Tracker
from crosscam_workers.offline.offline_ingest import open_multiplexer
from crosscam_workers.runtime.models import load_models

FILTERS = {
    "unmodified": "null",
    "noise": "noise=c0s=20:c0f=t",
    "flicker": "eq=brightness='0.05*sin(11*t)':contrast='1+0.1*sin(7*t)':eval=frame",
    "shake": "crop=iw-8:ih-8:'4+3*sin(9*t)':'4+3*sin(13*t)'",
    "dim": "lutyuv=y='16+(val-16)/4',noise=c0s=4:c0f=t",
}
SECONDS = sys.argv[1]
DETECTOR = load_models(Site(cameras=[{"source": "any"}]), choose_device("cpu"), []).detector


def track_video(video, is_full_frame):
    """Return the tracked boxes of each frame, and the CPU seconds used."""
    site, boxes, start_cpu_seconds = Site(cameras=[{"source": video}]), {}, time.process_time()
    tracker, camera_trackers = Tracker(site.tracker), {video.stem: CameraTracker(site.detector, site.tracker)}
    with open_multiplexer(site, site.detector.fps, np.inf) as multiplexer, ThreadPoolExecutor(1) as pool:
        for (frame,) in iter(lambda: multiplexer.read_batch(1), []):
            if is_full_frame:
                tracked_boxes = tracker.update(frame.number, frame.time, DETECTOR.detect_images([frame.to_rgb()])[0])
            else:
                (tracked_boxes,) = track_frames([frame], camera_trackers, DETECTOR, pool, Stopwatch())
            for box in tracked_boxes:
                boxes.setdefault(box.frame, []).append(box.box)
    return boxes, time.process_time() - start_cpu_seconds


for source in sys.argv[2:]:
    for name, filters in FILTERS.items():
        with tempfile.TemporaryDirectory() as directory:
            video = Path(directory, "camera.mp4")
            command = ["ffmpeg", "-v", "error", "-t", SECONDS, "-i", source, "-vf", f"fps=5,{filters}"]
            subprocess.run([*command, "-preset", "ultrafast", video], check=True)
            (reference_boxes, reference_seconds), (gated_boxes, gated_seconds) = (
                track_video(video, True),
                track_video(video, False),
            )
        matched_count = sum(
            (
                compute_iou_matrix(np.array(boxes), np.reshape(gated_boxes.get(frame, []), (-1, 4))).max(1, initial=0)
                >= 0.5
            ).sum()
            for frame, boxes in reference_boxes.items()
        )
        reference_count, gated_count = (sum(map(len, boxes.values())) for boxes in (reference_boxes, gated_boxes))
        print(
            f"{Path(source).name}, {name}: {matched_count} of {reference_count} boxes kept, "
            f"{gated_count - matched_count} others, {gated_seconds / reference_seconds:.2f} of the CPU time",
            flush=True,
        )
