"""Calibrating INT8 ranges on a site's frames. Ranges are kept only if they improve agreement with full precision."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from crosscam.common.arrays import Pixels
from crosscam.config.site import Site
from crosscam.detection.detections import Detections, compute_iou_matrix
from crosscam.detection.detector import compute_input_sizes
from crosscam.detection.models import load_detector, resolve_detector_model
from crosscam.detection.onnx_yolo import OnnxYoloRunner
from crosscam.embedding.crop_sampler import crop_image
from crosscam.embedding.embedder import load_embedder
from crosscam.errors import CrosscamError
from crosscam.inference.cpu import CpuRunner
from crosscam.inference.device import Device
from crosscam.inference.quantise import save_ranges
from crosscam.inference.resize import fit_image
from crosscam.inference.runner import Runner

_MIN_MEAN_IOU, _MIN_MEAN_COSINE = 0.9, 0.97
_MIN_CROP_COUNT, _MAX_CROP_COUNT = 8, 256
Report = dict[str, object]


def calibrate_ranges(site: Site, device: Device, frames: Sequence[Pixels], output_directory: Path) -> dict[str, Report]:
    """Calibrate on the even-numbered frames and crops, validate on the others, and return a report per model."""
    reference_detector = load_detector(site.detector.model_copy(update={"quantise": False}), device)
    reference_embedder = load_embedder(site.embedder.model_copy(update={"quantise": False}), device)
    reference_detections = [
        _select_confident(detections, site) for detections in reference_detector.detect_images(frames)
    ]
    crops = [
        crop_image(frame, box)
        for frame, detections in zip(frames, reference_detections, strict=True)
        for box in detections.boxes
    ]
    if not any(len(detections.boxes) for detections in reference_detections[1::2]) or len(crops) < _MIN_CROP_COUNT:
        raise CrosscamError(
            f"the footage shows too few people to calibrate on: {len(crops)} detections in {len(frames)} frames"
        )
    crops = crops[:: -(-len(crops) // _MAX_CROP_COUNT)]
    reference_vectors = reference_embedder.embed_crops(crops[1::2]).vectors

    def measure_box_agreement(calibration: Path | None) -> tuple[float, str]:
        detector = load_detector(site.detector, device, calibration)
        pairs = zip(reference_detections[1::2], detector.detect_images(frames[1::2]), strict=True)
        best_ious = [
            compute_iou_matrix(reference.boxes, quantised.boxes).max(1, initial=0) for reference, quantised in pairs
        ]
        return float(np.concatenate(best_ious).mean()), detector.runner.precision

    def measure_vector_agreement(calibration: Path | None) -> tuple[float, str]:
        embedder = load_embedder(site.embedder, device, calibration)
        cosines = (embedder.embed_crops(crops[1::2]).vectors * reference_vectors).sum(1)
        return float(cosines.mean()), embedder.runner.precision

    def calibrate_runner(
        runner: Runner,
        tag: str,
        images: list[Pixels],
        group_size: int,
        measure_agreement: Callable[[Path | None], tuple[float, str]],
        min_agreement: float,
    ) -> Report:
        assert isinstance(runner, CpuRunner | OnnxYoloRunner)
        before, precision = measure_agreement(None)
        path = save_ranges(runner.calibrate(images, group_size), tag, output_directory)
        after, new_precision = measure_agreement(output_directory)
        if not (is_kept := new_precision == "INT8" and after > (before if precision == "INT8" else min_agreement)):
            path.unlink()
        return {
            "was": precision,
            "agreement_before": round(before, 4),
            "agreement_after": round(after, 4),
            "kept": is_kept,
        }

    sizes = [compute_input_sizes(frame.shape[:2], site.detector.size) for frame in frames[::2]]
    canvas = max(canvas[0] for _, canvas in sizes), max(canvas[1] for _, canvas in sizes)
    detector_inputs = [fit_image(frame, size, canvas) for frame, (size, _) in zip(frames[::2], sizes, strict=True)]
    embedder_inputs = [fit_image(crop, reference_embedder.size) for crop in crops[::2]]
    detector_tag = resolve_detector_model(site.detector.model).tag
    return {
        "detector": calibrate_runner(
            reference_detector.runner, detector_tag, detector_inputs, 1, measure_box_agreement, _MIN_MEAN_IOU
        ),
        "embedder": calibrate_runner(
            reference_embedder.runner,
            reference_embedder.tag,
            embedder_inputs,
            8,
            measure_vector_agreement,
            _MIN_MEAN_COSINE,
        ),
    }


def _select_confident(detections: Detections, site: Site) -> Detections:
    return detections.select(detections.scores >= site.tracker.start_score)
