"""JPEG encoding of the images that are sent and stored."""

import cv2

from crosscam.common.arrays import Pixels
from crosscam.inference.resize import compute_reduced_size, fit_image

_CROP_LONGER_SIDE = 256


def encode_jpeg(pixels: Pixels, longer_side: int, quality: int = 70) -> bytes:
    bgr = cv2.cvtColor(fit_image(pixels, compute_reduced_size(pixels.shape[:2], longer_side)), cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()


def encode_crop_jpeg(pixels: Pixels) -> bytes:
    """Encode a crop at a quality that allows embedding it again."""
    return encode_jpeg(pixels, _CROP_LONGER_SIDE, 92)
