"""The parts of Ultralytics that Crosscam uses, imported without their effects on the host program."""

from pathlib import Path
from typing import Any
from unittest.mock import patch

import cv2
import numpy as np
from PIL import Image

from crosscam.common.process_state import isolate_imports

# On import, Ultralytics switches off OpenCV's threads and changes how NumPy prints. It also replaces Pillow's `open`
# with one that fails on a missing plug-in when a file is not an image.
_opencv_thread_count = cv2.getNumThreads()
with isolate_imports(), np.printoptions(), patch.object(Image, "open", Image.open):
    from ultralytics.engine.results import Results
    from ultralytics.nn.modules import Detect
    from ultralytics.nn.tasks import load_checkpoint
cv2.setNumThreads(_opencv_thread_count)

__all__ = ["Detect", "Results", "read_checkpoint"]


def read_checkpoint(path: Path) -> Any:
    """Return the checkpoint's model. Missing modules are never installed, even if the host imported Ultralytics."""
    with patch("ultralytics.utils.checks.AUTOINSTALL", False):
        return load_checkpoint(str(path))[0]
