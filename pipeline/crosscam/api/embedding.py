"""Embeddings for a caller's crops of people."""

import itertools
import os
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from crosscam.api.devices import DeviceName, select_device
from crosscam.api.errors import ArgumentTypeError, ArgumentValueError
from crosscam.api.images import ColorOrder, ImageInput, check_color_order, check_image, convert_to_rgb
from crosscam.common.arrays import Pixels
from crosscam.config.site import EmbedderSettings
from crosscam.embedding.embedder import Embedder, load_embedder, resolve_embedder_path
from crosscam.inference.device import Device

_BATCH_SIZE = 64


def embed_crops(
    crops: Iterable[ImageInput],
    *,
    model: str | os.PathLike[str] | None = None,
    color_order: ColorOrder = "bgr",
    device: DeviceName = "auto",
) -> NDArray[np.float32]:
    """Return one embedding of unit length for each crop, as an array of shape (N, D).

    Args:
        crops: Images of one person each, of any sizes: uint8 arrays, PyAV frames, PIL images or paths. An iterator is
            read in batches.
        model: A .safetensors file from `crosscam train pse`, or an .onnx model. The default is the shipped embedder.
        color_order: The channel order of arrays: "bgr" as in OpenCV, or "rgb".
        device: "auto", "cpu" or "cuda".
    """
    check_color_order(color_order)
    if isinstance(crops, str | bytes) or not isinstance(crops, Iterable):
        raise ArgumentTypeError(f"crops must be a list of images, got {type(crops).__name__}; for one, pass [crop]")
    if isinstance(crops, np.ndarray) and crops.dtype.kind in "fiu" and crops.ndim != 4 and crops.shape[:1] != (0,):
        raise ArgumentValueError(
            f"an array of crops must have shape (N, height, width, 3), got {crops.shape}; for one image, pass [crop]"
        )
    if not isinstance(model, str | os.PathLike | None):
        raise ArgumentTypeError(f"model must be a path, got {type(model).__name__}")
    path = resolve_embedder_path(EmbedderSettings(model=None if model is None else Path(model))).resolve()
    embedder, dimension_count = _load_embedder(path, path.stat().st_mtime_ns, select_device(device))
    images = (_convert_crop(crop, index, color_order) for index, crop in enumerate(crops))
    batches = iter(lambda: list(itertools.islice(images, _BATCH_SIZE)), [])
    embeddings = [embedder.embed_crops(batch).vectors for batch in batches]
    return np.concatenate([np.zeros((0, dimension_count)), *embeddings], dtype=np.float32)


def _convert_crop(crop: ImageInput, index: int, color_order: ColorOrder) -> Pixels:
    check_image(crop, f"crops[{index}]")
    return convert_to_rgb(crop, color_order)


@lru_cache(2)
def _load_embedder(path: Path, modified_nanoseconds: int, device: Device) -> tuple[Embedder, int]:
    """Return the embedder and the length of its vectors. The modification time is part of the cache key."""
    embedder = load_embedder(EmbedderSettings(model=path), device)
    return embedder, embedder.embed_crops([np.zeros((*embedder.size, 3), np.uint8)]).vectors.shape[1]
