"""Images as torch tensors, on a GPU or, in tests, on the CPU."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor
from torch.nn import functional

from crosscam.errors import CrosscamError
from crosscam.inference.runner import Size


def resize_tensor(image: Tensor, size: Size) -> Tensor:
    """Resize a uint8 tensor of shape height × width × channels with the same filters as `fit_image`."""
    if image.shape[:2] == size:
        return image
    batch = image[None].permute(0, 3, 1, 2).float()
    while batch.shape[2] > 2 * size[0] and batch.shape[3] > 2 * size[1]:
        batch = functional.avg_pool2d(batch, 2, ceil_mode=True)
    return functional.interpolate(batch, size, mode="bilinear")[0].permute(1, 2, 0).round_().byte()


@contextmanager
def explain_out_of_memory(device: torch.device, activity: str) -> Iterator[None]:
    """Replace the out-of-memory errors of torch, the driver, cuBLAS and cuDNN with one that names `activity`."""
    try:
        yield
    except RuntimeError as error:
        if device.type != "cuda" or not any(text in str(error) for text in ("out of memory", "ALLOC_FAILED")):
            raise
        raise CrosscamError(
            f"GPU {device.index} ran out of memory while {activity}: stop other programs on it, use fewer cameras, "
            "fewer `processes` or a smaller `detector.size`, or pass --device cpu"
        ) from None
