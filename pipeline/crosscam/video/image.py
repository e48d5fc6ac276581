"""A frame's pixels, with lazy conversion to RGB."""

import threading
from functools import cached_property

import av
import cv2
import numpy as np
from av.sidedata.sidedata import Type as SideDataType
from av.video.plane import VideoPlane
from av.video.reformatter import ColorRange, VideoReformatter

from crosscam.common.arrays import ImageArray, Pixels
from crosscam.inference.resize import fit_image
from crosscam.inference.runner import Size
from crosscam.video.colour import get_supported_matrix, is_full_range

_FORMATS_WITH_LUMA_PLANE = {"yuv420p", "yuvj420p", "yuv422p", "yuvj422p", "yuv444p", "yuvj444p", "nv12", "gray"}


class FrameImage:
    """An image that is backed by an RGB array."""

    pixel_aspect = 1.0
    """The width of a pixel divided by its height. Sizes and boxes count stored pixels, whatever their shape."""

    def __init__(self, pixels: Pixels) -> None:
        self._rgb = pixels
        self.size: Size = pixels.shape[:2]

    def to_rgb(self) -> Pixels:
        return self._rgb

    def get_device_array(self) -> ImageArray:
        """Return the RGB pixels without a transfer: an array in host memory, or a tensor on a device."""
        return self.to_rgb()

    def resize(self, size: Size) -> Pixels:
        return fit_image(self.to_rgb(), size)

    def create_luma_thumbnail(self, size: Size) -> Pixels:
        """Return the luma channel, resized to `size` (height, width)."""
        return np.asarray(cv2.cvtColor(_downsample_image(self.to_rgb(), size), cv2.COLOR_RGB2GRAY))


class _ThreadLocalState(threading.local):
    def __init__(self) -> None:
        self.reformatter = VideoReformatter()  # it caches its lookup tables, and is not thread-safe


_thread_local = _ThreadLocalState()


def convert_frame(frame: av.VideoFrame, pixel_format: str) -> av.VideoFrame:
    """Convert to `rgb24`, or to `nv12` in the frame's own colour matrix and range."""
    frame.colorspace = get_supported_matrix(frame)
    colour_range = None if pixel_format == "rgb24" else ColorRange.JPEG if is_full_range(frame) else ColorRange.MPEG
    return _thread_local.reformatter.reformat(
        frame, format=pixel_format, src_color_range=colour_range, dst_color_range=colour_range, threads=1
    )


def view_plane(plane: VideoPlane, row_bytes: int) -> Pixels:
    """Return the plane as rows of bytes, without its padding and without a copy."""
    return np.ndarray((plane.height, row_bytes), np.uint8, memoryview(plane), strides=(plane.line_size, 1))


class DecodedImage(FrameImage):
    """An image in the decoder's pixel format. Its methods apply the display matrix's rotation and mirroring.

    An interlaced frame's fields have different capture times, so the bottom field is interpolated from the top field.
    """

    def __init__(self, frame: av.VideoFrame, pixel_aspect: float = 1.0) -> None:
        self._frame, self._quarter_turns = frame, round(frame.rotation / 90) % 4
        self._cached_rgb: Pixels | None = None
        self.pixel_aspect = 1 / pixel_aspect if self._quarter_turns % 2 else pixel_aspect
        self.size = (frame.width, frame.height) if self._quarter_turns % 2 else (frame.height, frame.width)

    @cached_property
    def _is_mirrored(self) -> bool:
        """Whether the display matrix has a negative determinant. Its rotation then applies after a vertical flip."""
        side_data = self._frame.side_data.get(SideDataType.DISPLAYMATRIX)
        if side_data is None:
            return False
        a, b, _, c, d, *_ = np.frombuffer(bytes(side_data), np.int32).tolist()
        return bool(a * d < b * c)

    def to_rgb(self) -> Pixels:
        if self._cached_rgb is None:
            rgb = convert_frame(self._frame, "rgb24").to_ndarray().astype(np.uint8, copy=False)
            if self._frame.interlaced_frame:
                rgb = rgb.copy()  # it may be the decoder's own buffer
                rgb[1:-1:2] = cv2.addWeighted(rgb[:-2:2], 0.5, rgb[2::2], 0.5, 0)
            self._cached_rgb = self._apply_orientation(rgb)
        return self._cached_rgb

    def create_luma_thumbnail(self, size: Size) -> Pixels:
        if self._frame.format.name not in _FORMATS_WITH_LUMA_PLANE:
            return super().create_luma_thumbnail(size)
        luma = view_plane(self._frame.planes[0], self._frame.width)
        return np.ascontiguousarray(
            self._apply_orientation(_downsample_image(luma, size[::-1] if self._quarter_turns % 2 else size))
        )

    def _apply_orientation(self, pixels: Pixels) -> Pixels:
        flipped_pixels = pixels[::-1] if self._is_mirrored else pixels
        return np.rot90(flipped_pixels, self._quarter_turns) if self._quarter_turns else flipped_pixels


def _downsample_image(image: Pixels, size: Size) -> Pixels:
    """Average 16 input pixels per output pixel, which suppresses noise at a fraction of a full area mean's cost."""
    double_size_image = cv2.resize(image, (2 * size[1], 2 * size[0]))
    return np.asarray(cv2.resize(double_size_image, size[::-1], interpolation=cv2.INTER_AREA))
