"""Numeric arguments as NumPy arrays."""

from typing import Any

import numpy as np

from crosscam.api.errors import ArgumentTypeError, ArgumentValueError
from crosscam.common.arrays import Floats


def convert_to_floats(values: Any, name: str, dtype: type[np.floating[Any]] = np.float64) -> Floats:
    """Accept an array, nested sequences, or a torch tensor on any device. `name` is used in error messages."""
    if hasattr(values, "detach"):
        values = values.detach().cpu().float()
    try:
        array = np.asarray(values)
    except (ValueError, TypeError, RuntimeError):
        raise ArgumentValueError(f"{name} must be a rectangular array of numbers") from None
    if array.dtype.kind not in "fiu":
        actual_type = f"an array of {array.dtype}" if array.ndim else type(values).__name__
        raise ArgumentTypeError(f"{name} must be an array of numbers, got {actual_type}")
    if not np.isfinite(array).all():
        raise ArgumentValueError(f"{name} must not contain NaN or infinite values")
    return array.astype(dtype, copy=False)
