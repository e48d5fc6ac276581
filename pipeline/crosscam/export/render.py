"""Rendering the cameras in a grid, with one colour and label per identity."""

import colorsys
import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import av
import cv2
import numpy as np

from crosscam.common.arrays import Floats, Pixels
from crosscam.common.files import write_atomically
from crosscam.common.mot_rows import BOX, FRAME, IDENTITY
from crosscam.video.frame import Frame, FrameReader

_FPS = 15
_MAX_WIDTH = 1920
_MAX_TILE_WIDTH = 768
_GOLDEN_RATIO_CONJUGATE = 0.618034
_FONT_PIXELS = 15
_MAX_RENDERED_GAP_SECONDS = 5


def get_identity_colour(identity: int) -> tuple[int, ...]:
    """Return an RGB colour. Consecutive identities get distant hues."""
    return tuple(
        round(255 * channel) for channel in colorsys.hsv_to_rgb(identity * _GOLDEN_RATIO_CONJUGATE % 1, 0.75, 1)
    )


class _Tile:
    """One camera's region of the output frame."""

    def __init__(self, reader: FrameReader, boxes: Floats) -> None:
        self._frames, self._boxes = reader.read_frames(), boxes
        self._frame_numbers = boxes[:, FRAME].copy()
        self.next_frame = next(self._frames, None)
        self._name = reader.name

    def attach_canvas(self, canvas: Pixels) -> None:
        self._canvas = canvas
        _draw_label(canvas, self._name, (0, 0), (40, 40, 40), (255, 255, 255))

    def advance_to(self, time: float) -> None:
        latest_frame = None
        while self.next_frame and self.next_frame.time <= time + 1e-3:
            latest_frame, self.next_frame = self.next_frame, next(self._frames, None)
        if latest_frame:
            self._draw_frame(latest_frame)

    def _draw_frame(self, frame: Frame) -> None:
        (height, width), height_per_width = self._canvas.shape[:2], _get_height_per_width(frame)
        size = (
            max(1, min(height, round(width * height_per_width))),
            max(1, min(width, round(height / height_per_width))),
        )
        image, scale = frame.image.resize(size).copy(), np.tile(np.divide(size, frame.size)[::-1], 2)
        for row in self._boxes[slice(*np.searchsorted(self._frame_numbers, [frame.number, frame.number + 1]))]:
            left, top, right, bottom = (row[BOX] * scale).round().astype(int).tolist()
            colour = get_identity_colour(int(row[IDENTITY]))
            cv2.rectangle(image, (left, top), (right, bottom), colour, 2)
            _draw_label(image, str(int(row[IDENTITY])), (left - 1, top - 22), colour, (0, 0, 0))
        _draw_label(image, self._name, (0, 0), (40, 40, 40), (255, 255, 255))
        self._canvas[:] = 0
        self._canvas[: image.shape[0], : image.shape[1]] = image


def _get_height_per_width(frame: Frame) -> float:
    """Return the displayed height divided by the displayed width, corrected for non-square pixels."""
    return frame.size[0] / (frame.size[1] * frame.image.pixel_aspect)


def _draw_label(
    image: Pixels, text: str, corner: tuple[int, int], background_colour: tuple[int, ...], text_colour: tuple[int, ...]
) -> None:
    # Imported here because it loads matplotlib, which a run without --render does not need.
    from crosscam.common.text_drawing import draw_text, render_text

    left, top = max(corner[0], 0), max(corner[1], 0)
    height, width = render_text(text, _FONT_PIXELS).shape
    image[top : top + height, left : left + width + 8] = background_colour
    draw_text(image, text, (left + 4, top), _FONT_PIXELS, text_colour)


def render_video(
    path: Path, readers: Sequence[FrameReader], boxes: Mapping[str, Floats], report_progress: Callable[[float], None]
) -> None:
    """Decode the recordings again and write an MP4 file, skipping long intervals that no recording covers.

    `report_progress` receives the seconds of footage in each output frame, summed over cameras.
    """
    column_count = 3 if len(readers) == 3 else math.ceil(math.sqrt(len(readers)))
    width = min(_MAX_TILE_WIDTH, _MAX_WIDTH // column_count) // 2 * 2
    tiles = [_Tile(reader, boxes[reader.name]) for reader in readers]
    height_per_width = max(_get_height_per_width(tile.next_frame) for tile in tiles if tile.next_frame)
    height = round(width * min(height_per_width, 1.25) / 2) * 2
    canvas = np.zeros((height * math.ceil(len(readers) / column_count), width * column_count, 3), np.uint8)
    for index, tile in enumerate(tiles):
        top, left = index // column_count * height, index % column_count * width
        tile.attach_canvas(canvas[top : top + height, left : left + width])
    with (
        write_atomically(path) as temporary_path,
        av.open(str(temporary_path), "w", "mp4", {"movflags": "faststart"}) as video,
    ):
        stream = video.add_stream("libx264", _FPS, {"preset": "superfast", "crf": "26"})
        stream.codec_context.height, stream.codec_context.width = canvas.shape[:2]
        time = -math.inf
        while next_times := [tile.next_frame.time for tile in tiles if tile.next_frame]:
            time = min(next_times) if min(next_times) > time + _MAX_RENDERED_GAP_SECONDS else time + 1 / _FPS
            for tile in tiles:
                tile.advance_to(time)
            video.mux(stream.encode(av.VideoFrame.from_ndarray(canvas, format="rgb24")))
            report_progress(len(next_times) / _FPS)
        video.mux(stream.encode())
