"""Altered copies of crops, as worse cameras would record them."""

from collections.abc import Callable

import cv2
import numpy as np

from crosscam.common.arrays import Pixels

Degradation = Callable[[Pixels, int, np.random.Generator], tuple[Pixels, float]]
"""From a crop and its camera to the altered crop and the fraction of it that is occluded."""


def keep_crop(crop: Pixels, camera: int, random: np.random.Generator) -> tuple[Pixels, float]:
    return crop, 0.0


def simulate_night(crop: Pixels, camera: int, random: np.random.Generator) -> tuple[Pixels, float]:
    grey = 255 * (cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY) / 255) ** 1.5 + random.normal(0, 5, crop.shape[:2])
    return np.dstack([grey.clip(0, 255).astype(np.uint8)] * 3), 0.0


def simulate_distance(crop: Pixels, camera: int, random: np.random.Generator) -> tuple[Pixels, float]:
    height = int(random.integers(28, 64))
    small = cv2.resize(crop, (height // 2, height), interpolation=cv2.INTER_AREA)
    content = cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, 60])[1]
    return np.asarray(cv2.imdecode(content, cv2.IMREAD_COLOR), np.uint8), 0.0


def simulate_cast_and_occlusion(crop: Pixels, camera: int, random: np.random.Generator) -> tuple[Pixels, float]:
    """Give each camera a colour cast, and cover one side of half of the crops."""
    altered = (crop * np.random.default_rng(camera).uniform(0.7, 1.15, 3)).clip(0, 255).astype(np.uint8)
    fraction = max(random.uniform(-0.8, 0.8), 0)
    altered[:, :: random.choice([1, -1])][:, : round(fraction * crop.shape[1])] = random.integers(20, 160, 3)
    return altered, fraction


DEGRADATIONS: tuple[Degradation, ...] = (simulate_night, simulate_distance, simulate_cast_and_occlusion)
