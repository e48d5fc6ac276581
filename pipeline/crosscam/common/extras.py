"""Errors for dependencies that an installation may lack. Each names the command that installs them."""

import shlex
import sys
from importlib.util import find_spec
from typing import Literal

from crosscam.errors import CrosscamError

Extra = Literal["datasets", "onnx-gpu", "train", "transformers"]
EXTRA_MODULES: dict[Extra, tuple[str, ...]] = {
    "datasets": ("h5py",),
    "onnx-gpu": ("onnxruntime",),
    "train": ("huggingface_hub", "timm"),
    "transformers": ("huggingface_hub", "timm", "transformers"),
}
"""The modules that each extra of pyproject.toml provides."""
_OPENCV_GUI_LIBRARIES = ("libGL.so", "libglib-2.0.so", "libgthread-2.0.so", "libxcb.so")


def require_extra(extra: Extra, feature: str) -> None:
    """Raise `CrosscamError` unless `extra` is installed. `feature` is the subject of the message."""
    if not all(map(find_spec, EXTRA_MODULES[extra])):
        command = shlex.join([sys.executable, "-m", "pip", "install", f"crosscam[{extra}]"])
        raise CrosscamError(f"{feature} requires the `{extra}` extra; install it with: {command}")


def describe_missing_opencv_library(error: ImportError) -> str:
    """Return the remedy if `error` is opencv-python failing to load a system library, and otherwise ""."""
    if not str(error).startswith(_OPENCV_GUI_LIBRARIES):
        return ""
    return (
        f"opencv-python cannot be imported ({error}). Install its system libraries (on Debian: apt-get install libgl1 "
        "libglib2.0-0), or install Crosscam in a new environment from a wheel built with CROSSCAM_OPENCV=headless"
    )
