"""Array type aliases, and operations that apply to both NumPy arrays and torch tensors."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]
"""RGB: height × width × 3, or a batch of those."""
Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.integer[Any]]
Booleans = NDArray[np.bool_]
DeviceArray = Any
"""A NumPy array or a torch tensor. Code that takes one uses only the operators and methods that both have."""
ImageArray = DeviceArray
"""`Pixels` in host memory, or a tensor of the same layout on a device."""


def to_numpy(array: DeviceArray) -> NDArray[Any]:
    return array if isinstance(array, np.ndarray) else array.cpu().numpy()


def move_to_device_of(values: Floats, array: DeviceArray) -> DeviceArray:
    """Return `values` as the same kind of array as `array`, on the same device."""
    return values if isinstance(array, np.ndarray) else array.new_tensor(values)


def l2_normalise(vectors: Floats) -> Floats:
    """Scale `vectors` to unit L2 norm along the last axis. A zero vector stays zero."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)
