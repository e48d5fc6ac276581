"""Choose the OpenCV and Ultralytics distributions that Crosscam requires.

Each has a standard and a headless distribution, which install the same files, and pip cannot require either of two.
The standard pair is what other projects require, so depending on it overwrites nothing. On Linux it cannot be imported
without the system's GUI libraries, which no environment marker tests for, so the choice is made at build time.
"""

import ctypes
import os
import sys
from typing import Any

from hatchling.metadata.plugin.interface import MetadataHookInterface

GUI_LIBRARIES = ("libGL.so.1", "libglib-2.0.so.0", "libgthread-2.0.so.0", "libxcb.so.1")
"""What the Linux wheels of opencv-python link to and do not bundle."""


def has_gui_libraries() -> bool:
    try:
        for name in GUI_LIBRARIES if sys.platform == "linux" else ():
            ctypes.CDLL(name)
    except OSError:
        return False
    return True


def select_opencv_variant() -> str:
    variant = os.environ.get("CROSSCAM_OPENCV") or ("standard" if has_gui_libraries() else "headless")
    if variant not in ("standard", "headless"):
        raise ValueError(f"CROSSCAM_OPENCV must be 'standard' or 'headless', got {variant!r}")
    return variant


class DependenciesHook(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        metadata["dependencies"] = [*self.config["dependencies"], *self.config["opencv"][select_opencv_variant()]]
