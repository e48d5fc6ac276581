"""How much of a person's appearance a crop preserves."""

import cv2

from crosscam.common.arrays import Pixels

_FULL_HEIGHT, _FULL_BRIGHTNESS, _FULL_CHROMA = 64, 80, 3.0
_GREY_FIDELITY = 0.5


def compute_fidelity(crop: Pixels) -> float:
    """Return a factor in (0, 1] that is lower for a crop that is tiny, dark or without colour."""
    sample = cv2.resize(crop, (8, 16), interpolation=cv2.INTER_AREA)
    chroma = float((sample.max(2) - sample.min(2)).mean())
    colour = _GREY_FIDELITY + (1 - _GREY_FIDELITY) * min(chroma / _FULL_CHROMA, 1)
    return min(len(crop) / _FULL_HEIGHT, 1) * min((int(sample.max()) + 1) / _FULL_BRIGHTNESS, 1) * colour
