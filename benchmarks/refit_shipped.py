"""Fit everything that depends on the shipped embedder, and write it into the source tree.

Usage: refit_shipped.py MARKET_1501 PRW_FRAMES PRID [STEP...]
The steps are ranges (INT8), patches (DPML) and appearance (the scorer's coefficients); all of them by default.
"""

import subprocess
import sys
from pathlib import Path

from processes import COMMAND

from crosscam.common.dataset_files import DatasetFiles
from crosscam.config import site as config
from crosscam.datasets.market import TRAIN_DIRECTORY, read_market_split
from crosscam.detection.detector import compute_input_sizes
from crosscam.detection.models import resolve_detector_model
from crosscam.embedding.embedder import create_pse_model
from crosscam.inference.cpu import CpuRunner
from crosscam.inference.quantise import SHIPPED_RANGES_DIRECTORY, save_ranges
from crosscam.inference.resize import fit_image
from crosscam.linking.appearance_model import SHIPPED_APPEARANCE_MODEL
from crosscam.networks.spec import SHIPPED_WEIGHTS
from crosscam.reranking.dpml.model import SHIPPED_PATCH_MODEL


def fit_ranges(market_path, frames_path):
    market, frames, settings = DatasetFiles(market_path), DatasetFiles(frames_path), config.DetectorSettings()
    embedder, detector = create_pse_model(SHIPPED_WEIGHTS), resolve_detector_model(settings.model)
    crops = [
        fit_image(market.read_image(name), embedder.example_size)
        for name in read_market_split(market, TRAIN_DIRECTORY).names[::50]
    ]
    detector_inputs = [
        fit_image(frame, *compute_input_sizes(frame.shape[:2], settings.size))
        for frame in map(frames.read_image, frames.list_images())
    ]
    for stale_path in SHIPPED_RANGES_DIRECTORY.glob("ranges-*.json"):
        stale_path.unlink()
    for model, images, batch_size in ((embedder, crops, 8), (detector, detector_inputs, 1)):
        print(
            save_ranges(
                CpuRunner.from_model(model, 1, None).calibrate(images, batch_size), model.tag, SHIPPED_RANGES_DIRECTORY
            )
        )


def fit_patch_model(market_path):
    subprocess.run([COMMAND, "train", "dpml", market_path, "--out", SHIPPED_PATCH_MODEL, "--device", "cpu"], check=True)
    SHIPPED_PATCH_MODEL.chmod(0o644)


def fit_appearance_model(market_path, prid_path):
    options = ["--out", SHIPPED_APPEARANCE_MODEL, "--device", "cpu"]
    subprocess.run([COMMAND, "train", "appearance", market_path, prid_path, *options], check=True)
    SHIPPED_APPEARANCE_MODEL.chmod(0o644)


if __name__ == "__main__":
    market_path, frames_path, prid_path = map(Path, sys.argv[1:4])
    steps = {
        "ranges": lambda: fit_ranges(market_path, frames_path),
        "patches": lambda: fit_patch_model(market_path),
        "appearance": lambda: fit_appearance_model(market_path, prid_path),
    }
    for step in sys.argv[4:] or steps:
        steps[step]()
