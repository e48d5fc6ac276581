"""Resizing on the CPU."""

import cv2
import numpy as np

from crosscam.common.arrays import Pixels
from crosscam.inference.runner import PADDING_GREY, Size


def compute_reduced_size(size: Size, longer_side: int, pixel_aspect: float = 1) -> Size:
    """Return `size` in square pixels, limited to `longer_side`. Only non-square pixels are ever upscaled."""
    height, width = size[0] * max(1 / pixel_aspect, 1), size[1] * max(pixel_aspect, 1)
    scale = min(1, longer_side / max(height, width))
    return max(1, round(height * scale)), max(1, round(width * scale))


def fit_image(image: Pixels, size: Size, canvas: Size | None = None) -> Pixels:
    """Resize `image` to `size`, and pad it at the bottom and right to `canvas`."""
    height, width = size
    if image.shape[:2] != size:
        # Bilinear sampling skips pixels once it shrinks by more than half. Halving first is OpenCV's fast area mean.
        while image.shape[0] > 2 * height and image.shape[1] > 2 * width:
            image = np.asarray(cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
        image = np.asarray(cv2.resize(image, (width, height)))
    if canvas and canvas != size:
        bottom_padding, right_padding = canvas[0] - height, canvas[1] - width
        image = np.asarray(
            cv2.copyMakeBorder(
                image, 0, bottom_padding, 0, right_padding, cv2.BORDER_CONSTANT, value=(PADDING_GREY,) * 3
            )
        )
    return np.ascontiguousarray(image)
