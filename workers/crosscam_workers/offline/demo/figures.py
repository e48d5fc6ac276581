"""Sprites of people from `bus.jpg`, the sample photograph that comes with Ultralytics (AGPL-3.0)."""

from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np

from crosscam.common.arrays import Floats
from crosscam.common.dataset_files import decode_image

_LIGHT_COAT_POLYGON = (
    "105,415 112,404 137,401 155,407 155,435 149,470 174,494 182,515 182,530 199,555 199,582 180,602 189,635 "
    "192,690 179,693 182,750 197,830 202,852 225,866 244,877 240,887 177,897 178,867 167,820 150,755 135,710 "
    "122,704 107,760 92,815 85,852 106,887 104,898 75,898 55,886 60,845 66,795 75,760 74,697 60,696 64,605 60,555 "
    "66,495 95,470 104,447 "
)
_DARK_COAT_POLYGON = (
    "264,422 275,408 295,408 302,420 308,442 302,477 329,492 339,525 342,555 322,566 330,620 338,687 338,720 "
    "330,736 286,780 280,820 291,852 280,856 257,847 254,815 248,760 244,702 226,700 231,640 236,580 237,520 "
    "252,492 272,470 267,445 "
)
_SHOULDER_ROW, _HEM_ROW, _ANKLE_ROW = 475, 698, 845


def load_sprites() -> list[Floats]:
    """Return four RGBA sprites in [0, 1]: the photograph's two people, and a recoloured copy of each."""
    spec = find_spec("ultralytics")  # by module name, since either of two distributions may provide it
    assert spec and spec.origin
    path = Path(spec.origin).parent / "assets" / "bus.jpg"
    photograph = decode_image(path.read_bytes(), path) / np.float32(255)
    return [
        _extract_sprite(photograph, _LIGHT_COAT_POLYGON),
        _extract_sprite(photograph, _DARK_COAT_POLYGON),
        _extract_sprite(
            _recolour_clothes(photograph, coat_gains=(1.0, 0.15, 0.15), trouser_gains=(1.6, 1.6, 1.6)),
            _LIGHT_COAT_POLYGON,
        ),
        _extract_sprite(
            _recolour_clothes(photograph, coat_gains=(0.3, 1.9, 0.7), trouser_gains=(1.7, 1.3, 0.6)), _DARK_COAT_POLYGON
        ),
    ]


def _recolour_clothes(photograph: Floats, coat_gains: tuple[float, ...], trouser_gains: tuple[float, ...]) -> Floats:
    recoloured = photograph.copy()
    for rows, gains in ((slice(_SHOULDER_ROW, _HEM_ROW), coat_gains), (slice(_HEM_ROW, _ANKLE_ROW), trouser_gains)):
        recoloured[rows] = (np.sqrt(photograph[rows].mean(2, keepdims=True)) * gains).clip(0, 1)
    return recoloured


def _extract_sprite(photograph: Floats, polygon: str) -> Floats:
    points = np.array([point.split(",") for point in polygon.split()], np.int32)
    mask = cv2.fillPoly(np.zeros(photograph.shape[:2], np.float32), [points], (1,))
    left, top, width, height = cv2.boundingRect(points)
    return np.dstack([photograph, cv2.GaussianBlur(mask, (5, 5), 0)])[top : top + height, left : left + width]
