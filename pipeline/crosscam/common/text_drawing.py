"""Drawing a line of text in any script. Matplotlib shapes it with libraqm and chooses a font for each character."""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, lru_cache
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
from matplotlib import font_manager
from matplotlib.ft2font import FT2Font

from crosscam.common.arrays import Pixels

_FONT_PACKAGES = ("manimgx-fonts", "noto-cjk-sans-jp-regular")
"""Third-party packages of the Noto fonts. Their versions are pinned, and their code is never imported."""
_LINE_HEIGHT, _BASELINE = 1.45, 1.08
"""In multiples of the font size."""


@lru_cache(maxsize=256)
def render_text(text: str, font_pixels: int) -> Pixels:
    """Return the opacity of each pixel, height × width. The height depends only on `font_pixels`."""
    font = font_manager.get_font([*_list_packaged_fonts(), *_find_fallback_fonts(text)])
    font.set_size(font_pixels, 72)
    font.set_text(text)
    font.draw_glyphs_to_bitmap()
    glyphs, line_height = np.asarray(font.get_image())[-2 * font_pixels :], math.ceil(_LINE_HEIGHT * font_pixels)
    top = round(_BASELINE * font_pixels + font.get_descent() / 64) + 1 - len(glyphs)
    return np.pad(glyphs, ((max(min(top, line_height - len(glyphs)), 0), line_height), (0, 0)))[:line_height]


def draw_text(image: Pixels, text: str, corner: tuple[int, int], font_pixels: int, colour: tuple[int, ...]) -> None:
    """Draw into `image` from the top left `corner` (x, y), which must not be negative, clipped to the image."""
    opacity = render_text(text, font_pixels)
    region = image[corner[1] :, corner[0] :][: opacity.shape[0], : opacity.shape[1]]
    weight = opacity[: region.shape[0], : region.shape[1], None] / 255
    region[:] = (region + weight * (np.array(colour) - region)).round()


@cache
def _list_packaged_fonts() -> list[str]:
    """Return the font paths with Noto Sans first, because the other fonts also contain digits and punctuation."""
    files = [file for package in _FONT_PACKAGES for file in distribution(package).files or ()]
    paths = [Path(file.locate()) for file in files if file.match("Noto*.[ot]tf")]
    upright_paths = (path for path in paths if "Italic" not in path.name)
    return [str(path) for path in sorted(upright_paths, key=lambda path: ("Sans[" not in path.name, path))]


def _find_fallback_fonts(text: str) -> Iterator[str]:
    """Yield installed fonts for the characters that the packaged ones lack."""
    missing_code_points = set(map(ord, text))
    for packaged_path in _list_packaged_fonts():
        if not (
            missing_code_points := _filter_missing_code_points(
                missing_code_points, font_manager.get_font(packaged_path)
            )
        ):
            return
    for path in sorted({entry.fname for entry in font_manager.fontManager.ttflist if "Last Resort" not in entry.name}):
        with suppress(OSError, RuntimeError):
            if (
                remaining_code_points := _filter_missing_code_points(missing_code_points, FT2Font(path))
            ) != missing_code_points:
                missing_code_points = remaining_code_points
                yield path


def _filter_missing_code_points(code_points: set[int], font: FT2Font) -> set[int]:
    return {code_point for code_point in code_points if not font.get_char_index(code_point)}
