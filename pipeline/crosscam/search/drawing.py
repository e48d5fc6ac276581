"""Images for review by an operator: a contact sheet of results, and a query image with numbered boxes."""

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from crosscam.common.arrays import Pixels
from crosscam.common.files import write_atomically
from crosscam.common.text_drawing import draw_text
from crosscam.errors import CrosscamError
from crosscam.search.query_images import XywhBox

_TILE_WIDTH, _TILE_HEIGHT, _CAPTION_HEIGHT, _GAP_PIXELS, _COLUMN_COUNT = 128, 256, 68, 10, 8
_FONT_PIXELS, _LINE_PIXELS = 12, 15
_BACKGROUND_COLOUR, _TEXT_COLOUR, _BOX_COLOUR = (24, 27, 32), (232, 234, 238), (255, 196, 0)
_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp")


def validate_output_path(path: Path, input_paths: Sequence[Path]) -> None:
    if path.suffix.lower() not in _SUFFIXES:
        raise CrosscamError(f"{path}: expected one of the suffixes {', '.join(_SUFFIXES)}")
    if path.exists() and any(source.exists() and path.samefile(source) for source in input_paths):
        raise CrosscamError(f"{path} is one of the query images, and would be overwritten")


def write_contact_sheet(path: Path, tiles: Sequence[tuple[bytes, Sequence[str]]]) -> None:
    """Write a grid of `tiles`, each a JPEG and up to four caption lines."""
    stride = _TILE_WIDTH + _GAP_PIXELS, _TILE_HEIGHT + _CAPTION_HEIGHT + _GAP_PIXELS
    row_count = -(-len(tiles) // _COLUMN_COUNT)
    sheet = Image.new(
        "RGB",
        (_GAP_PIXELS + stride[0] * min(len(tiles), _COLUMN_COUNT), _GAP_PIXELS + stride[1] * row_count),
        _BACKGROUND_COLOUR,
    )
    for index, (jpeg, lines) in enumerate(tiles):
        tile = Image.new("RGB", (_TILE_WIDTH, _TILE_HEIGHT + _CAPTION_HEIGHT), _BACKGROUND_COLOUR)
        tile.paste(ImageOps.pad(Image.open(io.BytesIO(jpeg)), (_TILE_WIDTH, _TILE_HEIGHT), color=_BACKGROUND_COLOUR))
        pixels = np.array(tile)
        for row, line in enumerate(lines):
            draw_text(pixels, line, (0, _TILE_HEIGHT + 2 + row * _LINE_PIXELS), _FONT_PIXELS, _TEXT_COLOUR)
        corner = _GAP_PIXELS + stride[0] * (index % _COLUMN_COUNT), _GAP_PIXELS + stride[1] * (index // _COLUMN_COUNT)
        sheet.paste(Image.fromarray(pixels), corner)
    with write_atomically(path) as temporary_path:
        sheet.save(temporary_path)


def write_numbered_boxes(path: Path, pixels: Pixels, boxes: Sequence[XywhBox]) -> None:
    image = Image.fromarray(pixels)
    draw, font_pixels = ImageDraw.Draw(image), max(14, max(image.size) // 50)
    for number, (left, top, width, height) in enumerate(boxes, 1):
        draw.rectangle((left, top, left + width, top + height), outline=_BOX_COLOUR, width=max(2, font_pixels // 10))
        font = ImageFont.load_default(font_pixels)
        draw.text((left + 4, top + 2), str(number), _BOX_COLOUR, font, stroke_width=2, stroke_fill=_BACKGROUND_COLOUR)
    with write_atomically(path) as temporary_path:
        image.save(temporary_path)
