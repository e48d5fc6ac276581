"""A decoded frame that stays on a torch device. Only crops and reduced copies are downloaded."""

from functools import cache

import av
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.dlpack import from_dlpack

from crosscam.common.arrays import ImageArray, Pixels, to_numpy
from crosscam.inference.runner import Size
from crosscam.inference.tensors import explain_out_of_memory, resize_tensor
from crosscam.video.colour import get_luma_weights, is_full_range
from crosscam.video.image import DecodedImage, convert_frame, view_plane


class DeviceImage(DecodedImage):
    def __init__(self, frame: av.VideoFrame, pixel_aspect: float, device: torch.device) -> None:
        super().__init__(frame, pixel_aspect)
        self._device = device
        self._planes: tuple[Tensor, Tensor] | None = None
        self._tensor: Tensor | None = None

    def get_device_array(self) -> ImageArray:
        if self._tensor is None:
            with explain_out_of_memory(self._device, "analysing a frame"):
                self._tensor = self._convert_to_rgb()
        return self._tensor

    def to_rgb(self) -> Pixels:
        return to_numpy(self.get_device_array())

    def resize(self, size: Size) -> Pixels:
        return to_numpy(resize_tensor(self.get_device_array(), size))

    def create_luma_thumbnail(self, size: Size) -> Pixels:
        height, width = size[::-1] if self._quarter_turns % 2 else size
        with explain_out_of_memory(self._device, "analysing a frame"):
            luma = self._get_planes()[0]
            double_size_luma = functional.interpolate(
                luma[None, None].float(), (2 * height, 2 * width), mode="bilinear"
            )
            thumbnail = to_numpy(functional.avg_pool2d(double_size_luma, 2).round_().byte())[0, 0]
        return np.ascontiguousarray(self._apply_orientation(thumbnail))

    def _get_planes(self) -> tuple[Tensor, Tensor]:
        self._planes = self._planes or self._load_nv12()
        return self._planes

    def _load_nv12(self) -> tuple[Tensor, Tensor]:
        """Return luma (H × W) and chroma (H/2 × W/2 × 2, rounded up), in the frame's own matrix and range."""
        frame = self._frame
        if frame.sw_format is not None and frame.format.name == "cuda" and frame.sw_format.name == "nv12":
            # PyAV rejects the `stream` argument that `torch.from_dlpack(plane)` passes, so it gets the capsule.
            luma, chroma = (from_dlpack(plane.__dlpack__()) for plane in frame.planes[:2])
            return luma, chroma
        frame = convert_frame(frame, "nv12")
        height, width, chroma_plane = frame.height, frame.width, frame.planes[1]
        row_count, column_count = height + chroma_plane.height, 2 * chroma_plane.width
        staging_buffer = torch.empty(
            (row_count, column_count), dtype=torch.uint8, pin_memory=self._device.type == "cuda"
        )
        staging_buffer.numpy()[:height, :width] = view_plane(frame.planes[0], width)
        staging_buffer.numpy()[height:] = view_plane(chroma_plane, column_count)
        device_buffer = staging_buffer.to(self._device, non_blocking=True)
        return device_buffer[:height, :width], device_buffer[height:].unflatten(1, (-1, 2))

    def _convert_to_rgb(self) -> Tensor:
        (luma, chroma), frame = self._get_planes(), self._frame
        gain, offset, blue_gains, red_gains = _compute_conversion_terms(
            get_luma_weights(frame), is_full_range(frame), self._device
        )
        height, width = luma.shape
        if height % 2 or width % 2:
            luma = functional.pad(luma, (0, width % 2, 0, height % 2))
        # Each chroma sample applies to a block of 2 × 2 pixels, so its terms are computed once and broadcast.
        blue, red = chroma[:, None, :, None].split(1, -1)
        colour = torch.addcmul(torch.addcmul(offset, blue, blue_gains), red, red_gains)
        blocks = torch.add(colour, luma.reshape(len(chroma), 2, -1, 2, 1), alpha=gain)
        rgb = blocks.clamp_(0, 255).byte().reshape(*luma.shape, 3)[:height, :width]
        if frame.interlaced_frame:
            rgb[1:-1:2] = (rgb[:-2:2].short() + rgb[2::2] + 1) >> 1
        rgb = rgb.flip(0) if self._is_mirrored else rgb
        return rgb.rot90(self._quarter_turns) if self._quarter_turns else rgb


@cache
def _compute_conversion_terms(
    luma_weights: tuple[float, float], full_range: bool, device: torch.device
) -> tuple[float, Tensor, Tensor, Tensor]:
    """Return the terms of RGB = gain × Y + offset + blue_gains × Cb + red_gains × Cr (ITU-T H.273, section 8.3).

    The offset includes one half, so that truncation to bytes rounds.
    """
    red, blue = luma_weights
    black_level, gain, chroma_gain = (0, 1.0, 1.0) if full_range else (16, 255 / 219, 255 / 224)
    blue_gains = 2 * (1 - blue) * chroma_gain * torch.tensor([0, -blue / (1 - red - blue), 1])
    red_gains = 2 * (1 - red) * chroma_gain * torch.tensor([1, -red / (1 - red - blue), 0])
    offset = 0.5 - gain * black_level - 128 * (blue_gains + red_gains)
    return gain, offset.to(device), blue_gains.to(device), red_gains.to(device)
