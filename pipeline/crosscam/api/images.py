"""Validation and conversion of image arguments."""

import os
from pathlib import Path
from typing import Any, Literal, get_args

import av
import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from crosscam.api.errors import ArgumentTypeError, ArgumentValueError
from crosscam.common.arrays import Pixels
from crosscam.inference.runner import Size
from crosscam.search.query_images import MAX_IMAGE_BYTES, convert_pil_image, decode_query_image
from crosscam.video.image import DecodedImage, FrameImage

ColorOrder = Literal["bgr", "rgb"]
ImageInput = NDArray[Any] | av.VideoFrame | Image.Image | str | os.PathLike[str]
_CONVERSIONS = {
    ("bgr", 1): cv2.COLOR_GRAY2RGB,
    ("bgr", 3): cv2.COLOR_BGR2RGB,
    ("bgr", 4): cv2.COLOR_BGRA2RGB,
    ("rgb", 1): cv2.COLOR_GRAY2RGB,
    ("rgb", 4): cv2.COLOR_RGBA2RGB,
}


class _VideoRangeImage(FrameImage):
    def create_luma_thumbnail(self, size: Size) -> Pixels:
        """Return luma in video range (16 to 235), as a decoder does, so that the same motion thresholds apply."""
        return np.asarray(cv2.convertScaleAbs(super().create_luma_thumbnail(size), alpha=219 / 255, beta=16))


def check_color_order(color_order: object) -> None:
    if color_order not in get_args(ColorOrder):
        raise ArgumentValueError(f"color_order must be 'bgr' or 'rgb', got {color_order!r}")


def check_image(image: object, name: str) -> None:
    """Validate `image` without decoding or converting it. `name` is used in error messages."""
    if isinstance(image, np.ndarray):
        if image.dtype != np.uint8:
            raise ArgumentTypeError(f"{name} must have dtype uint8, with values from 0 to 255, got {image.dtype}")
        if image.ndim < 2 or image.shape[2:] not in ((), (1,), (3,), (4,)) or not image.size:
            raise ArgumentValueError(
                f"{name} must have shape (height, width) or (height, width, channels), with 1, 3 or 4 channels and "
                f"at least one pixel, got {image.shape}"
            )
    elif isinstance(image, Image.Image | av.VideoFrame):
        if not (image.width and image.height):
            raise ArgumentValueError(f"{name} must have at least one pixel, got {image.width} × {image.height}")
    elif not isinstance(image, str | os.PathLike):
        raise ArgumentTypeError(
            f"{name} must be a NumPy array, a PyAV frame, a PIL image or a path, got {type(image).__name__}"
        )
    elif not Path(image).is_file():
        raise ArgumentValueError(f"{name} must be an image, but there is no file {image}")


def convert_to_frame_image(image: ImageInput, color_order: ColorOrder, *, copies_array: bool) -> FrameImage:
    """Wrap an `image` that has passed `check_image`. With `copies_array`, the caller may then overwrite its array.

    A PyAV frame keeps the decoder's luma, which makes motion detection identical to that of `crosscam run`.
    """
    if isinstance(image, av.VideoFrame):
        return DecodedImage(image)
    rgb = convert_to_rgb(image, color_order)
    is_shared = isinstance(image, np.ndarray) and np.may_share_memory(rgb, image)
    return _VideoRangeImage(rgb.copy() if copies_array and is_shared else rgb)


def convert_to_rgb(image: ImageInput, color_order: ColorOrder) -> Pixels:
    """Convert an `image` that has passed `check_image`. `color_order` applies to arrays only."""
    if isinstance(image, np.ndarray):
        conversion = _CONVERSIONS.get((color_order, image.shape[2] if image.ndim == 3 else 1))
        return np.ascontiguousarray(image if conversion is None else cv2.cvtColor(image, conversion))
    if isinstance(image, av.VideoFrame):
        return DecodedImage(image).to_rgb()
    if isinstance(image, Image.Image):
        return convert_pil_image(image)
    with Path(image).open("rb") as file:
        return decode_query_image(file.read(MAX_IMAGE_BYTES + 1), image)
