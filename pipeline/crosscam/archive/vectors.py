"""The storage format of vectors: little-endian float16."""

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from crosscam.common.arrays import Floats

if TYPE_CHECKING:
    from crosscam.reranking.dpml.model import PatchModel


def encode_vector(array: Floats | None) -> bytes | None:
    return None if array is None else array.astype("<f2").tobytes()


def decode_vectors(blobs: Iterable[bytes], row_count: int) -> Floats:
    """Return a float32 array of `row_count` rows, one per blob."""
    return np.frombuffer(b"".join(blobs), "<f2").astype(np.float32).reshape(row_count, -1)


def decode_patches(blob: bytes | None, model: "PatchModel | None") -> Floats | None:
    """Return patches of shape `model.patch_shape`, or None if either argument is None or the sizes differ."""
    if model is None or blob is None or len(blob) != 2 * math.prod(model.patch_shape):
        return None
    return decode_vectors([blob], 1).reshape(model.patch_shape)
