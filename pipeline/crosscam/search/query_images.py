"""Decoding query images, and selecting the people in them."""

import io
import math
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from crosscam.common.arrays import Floats, Pixels
from crosscam.detection.detections import Detections, compute_areas
from crosscam.embedding.crop_sampler import crop_image
from crosscam.errors import CrosscamError
from crosscam.inference.runner import PADDING_GREY

MAX_IMAGE_BYTES, MAX_IMAGE_PIXELS, MAX_QUERY_IMAGES = 25_000_000, 64_000_000, 8
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "AVIF")
_MIN_BOX_SIDE = 8
_MIN_DETECTION_SCORE = 0.35
_MIN_CROP_HEIGHT_PER_WIDTH, _MAX_CROP_HEIGHT = 1.5, 400
XywhBox = tuple[float, float, float, float]
"""Left, top, width and height, in pixels."""


class TooLargeError(CrosscamError):
    """The input exceeds a documented size limit."""


def decode_query_image(content: bytes, name: object) -> Pixels:
    """Return RGB pixels with the EXIF orientation applied, grey where transparent. `name` is for error messages."""
    size_error = TooLargeError(
        f"{name} is too large: the limits are {MAX_IMAGE_BYTES // 10**6} MB and {MAX_IMAGE_PIXELS // 10**6} megapixels"
    )
    if len(content) > MAX_IMAGE_BYTES:
        raise size_error
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            Image.open(io.BytesIO(content), formats=_FORMATS) as encoded_image,
        ):
            if encoded_image.width * encoded_image.height > MAX_IMAGE_PIXELS:
                raise size_error
            image = ImageOps.exif_transpose(encoded_image)
    except Image.DecompressionBombError:
        raise size_error from None
    except (UnidentifiedImageError, ModuleNotFoundError):  # a host's Ultralytics patches `open` to import a HEIF plugin
        raise CrosscamError(f"{name} is not an image in one of these formats: {', '.join(_FORMATS)}") from None
    except (OSError, ValueError, SyntaxError):
        raise CrosscamError(f"{name} is corrupt or truncated") from None
    return convert_pil_image(image)


def convert_pil_image(image: Image.Image) -> Pixels:
    """Return RGB pixels, grey where the image is transparent."""
    if image.mode.startswith("I"):  # 16-bit grey, which Pillow would clip
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, (PADDING_GREY,) * 3), image.convert("RGBA"))
    return np.asarray(image.convert("RGB"))


def is_image_file(path: Path) -> bool:
    """Return whether the file's header is that of a format that `decode_query_image` accepts."""
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path, formats=_FORMATS):
            return True
    except Image.DecompressionBombError:
        return True
    except (OSError, ValueError, SyntaxError):
        return False


def crop_to_box(image: Pixels, box: XywhBox, name: object) -> Pixels:
    """Return the pixels inside `box`, which is clipped to the image."""
    height, width = image.shape[:2]
    if not all(map(math.isfinite, box)) or min(box[2:]) <= 0:
        raise CrosscamError(f"box must be X,Y,W,H in pixels with a positive width and height, got {box}")
    crop = crop_image(image, np.array([*box[:2], box[0] + box[2], box[1] + box[3]]).clip(0, [width, height] * 2))
    if min(crop.shape[:2]) < _MIN_BOX_SIDE:
        raise CrosscamError(
            f"box must cover at least {_MIN_BOX_SIDE} × {_MIN_BOX_SIDE} pixels of {name}, which is {width} × {height}"
        )
    return crop


def is_person_crop(image: Pixels) -> bool:
    """Return whether the image is small and narrow enough to be treated as a crop of one person."""
    height, width = image.shape[:2]
    return height >= _MIN_CROP_HEIGHT_PER_WIDTH * width and height <= _MAX_CROP_HEIGHT


def select_person_boxes(image: Pixels, detections: Detections) -> list[XywhBox]:
    """Return the boxes of confident detections, from left to right.

    A narrow image without any is treated as one person. If a box covers more than half of the image, boxes of up to
    half its area are dropped as bystanders.
    """
    height, width = image.shape[:2]
    boxes = detections.boxes[detections.scores >= _MIN_DETECTION_SCORE]
    if height >= _MIN_CROP_HEIGHT_PER_WIDTH * width and not len(boxes):
        return [(0, 0, width, height)]
    if len(boxes) and compute_areas(boxes).max() > height * width / 2:
        boxes = boxes[compute_areas(boxes) > compute_areas(boxes).max() / 2]
    return _convert_to_xywh(boxes[boxes[:, 0].argsort()])


def _convert_to_xywh(boxes: Floats) -> list[XywhBox]:
    corners: Sequence[Sequence[int]] = boxes.round().astype(int).tolist()
    return [(left, top, right - left, bottom - top) for left, top, right, bottom in corners]
