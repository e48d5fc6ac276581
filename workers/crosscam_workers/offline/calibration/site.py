"""Calibrating a site: INT8 ranges, then camera statistics, then the patch model."""

import logging
import random
import tempfile
from pathlib import Path

import numpy as np

from crosscam.common.arrays import Pixels
from crosscam.config.site import Site
from crosscam.embedding.observation_builder import PATCH_MODEL_FILE
from crosscam.errors import CrosscamError
from crosscam.inference.device import Device
from crosscam.inference.resize import compute_reduced_size
from crosscam.linking.camera_calibration import CameraCalibration
from crosscam.linking.matcher import Matcher, MatcherModels
from crosscam.linking.scheduler import replay_messages
from crosscam_workers.offline.calibration.patches import calibrate_patches
from crosscam_workers.offline.calibration.ranges import calibrate_ranges
from crosscam_workers.offline.offline_ingest import ingest_offline, open_multiplexer
from crosscam_workers.runtime.models import load_models

log = logging.getLogger("crosscam.calibrate")
_SAMPLE_FRAME_COUNT = 48
_MIN_CAMERA_PEOPLE = 3
"""A camera mean from fewer people describes those people and not the camera, so it is not saved."""


def calibrate_site(site: Site, device: Device, seconds: float, output_directory: Path) -> dict[str, object]:
    """Compute a new calibration and return a report. `output_directory` is changed only on success."""
    output_directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=output_directory) as temporary_path:
        staging_directory, report = Path(temporary_path), dict[str, object]()
        if device.kind == "cpu":
            log.info("Measuring INT8 ranges")
            report |= calibrate_ranges(site, device, _sample_frames(site, seconds), staging_directory)
        log.info("Tracking people")
        models = load_models(site, device, [], calibration=staging_directory)
        ingest_result = ingest_offline(site, models, seconds)
        if not (observations := ingest_result.observations):
            raise CrosscamError("the footage shows nobody to calibrate on")
        matcher = Matcher(site, MatcherModels.from_site(site, models.patch_model))
        events = replay_messages(matcher, ingest_result.messages)
        calibration = matcher.calibration
        cameras = {
            name: camera_sum
            for name, camera_sum in calibration.camera_sums.items()
            if camera_sum.weight >= _MIN_CAMERA_PEOPLE
        }
        CameraCalibration(cameras, calibration.comparisons).save(staging_directory, models.embedder.tag)
        report |= _build_camera_report(matcher, set(cameras))
        report["patch_model"] = calibrate_patches(observations, events, models.embedder, staging_directory)
        for stale_path in (*output_directory.glob("ranges-*.json"), output_directory / PATCH_MODEL_FILE):
            stale_path.unlink(missing_ok=True)
        for path in staging_directory.iterdir():
            path.replace(output_directory / path.name)
    return report


def _sample_frames(site: Site, seconds: float) -> list[Pixels]:
    """Return a seeded random sample from one frame per second, reduced to the detector's size."""
    rng, sample = random.Random(0), list[tuple[float, Pixels]]()
    with open_multiplexer(site, 1, seconds) as multiplexer:
        while batch := multiplexer.read_batch(1):
            frame_image = batch[0].image
            size = compute_reduced_size(frame_image.size, site.detector.size, frame_image.pixel_aspect)
            sample.append((rng.random(), frame_image.resize(size)))
            sample = sorted(sample, key=lambda entry: entry[0])[:_SAMPLE_FRAME_COUNT]
    return [image for _, image in sample]


def _build_camera_report(matcher: Matcher, saved_cameras: set[str]) -> dict[str, object]:
    calibration = matcher.calibration
    cameras = {
        name: {
            "people": round(camera_sum.weight, 1),
            "shift": round(float(np.linalg.norm(camera_sum.total)) / camera_sum.weight, 2),
            "kept": name in saved_cameras,
        }
        for name, camera_sum in sorted(calibration.camera_sums.items())
    }
    pairs = {}
    for pair, comparisons in sorted(calibration.comparisons.items()):
        gaps = [max(comparison.link_gap, 0) for comparison in comparisons if comparison.link_gap is not None]
        plane = matcher.graph.planes.get(pair)
        pairs[" and ".join(pair)] = {
            "confident_links": len(gaps),
            "usual_gap_seconds": round(float(np.median(gaps)), 1) if gaps else None,
            "clock_offset_seconds": round(plane.clock_offset, 1) if plane and plane.homography else None,
        }
    return {"cameras": cameras, "camera_pairs": pairs}
