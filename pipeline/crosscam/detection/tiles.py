"""Tiles: parts of a large frame that are processed at a higher resolution, to detect small people."""

from typing import NamedTuple

import numpy as np

from crosscam.common.arrays import Floats, Integers
from crosscam.detection.detections import Detections
from crosscam.inference.runner import Size

SMALL_HEIGHT = 40
"""In pixels of the reduced frame. The detector misses most people who are shorter."""
MAX_FRAME_SCALE = 2 / 3
"""A frame whose resize factor exceeds this gains too little from tiles."""
_TILE_PERSON_HEIGHT = 64
_MARGIN_PIXELS = 24
"""Around each target, in pixels of the tile."""


class Tile(NamedTuple):
    box: Integers
    """Left, top, right and bottom, in the frame's pixels."""
    scale: float


def get_tile_size(detector_size: int) -> Size:
    return round(detector_size * 9 / 16), detector_size


def cover_with_tiles(targets: Floats, person_heights: Floats, frame_size: Size, tile_size: Size) -> list[Tile]:
    """Return tiles such that each target box is contained in one. The shortest person in a tile sets its scale.

    A tile is the bounding box of its padded targets, and is at most `tile_size` after scaling.
    """
    tiles, frame_limits, is_pending = [], np.tile(frame_size[::-1], 2), np.ones(len(targets), bool)
    for seed_index in np.argsort(person_heights, kind="stable"):
        if not is_pending[seed_index]:
            continue
        scale = min(1.0, _TILE_PERSON_HEIGHT / max(float(person_heights[seed_index]), 1))
        padded = (targets + np.array([-1, -1, 1, 1]) * _MARGIN_PIXELS / scale).clip(0, frame_limits)
        box, max_extent = padded[seed_index], np.array(tile_size[::-1]) / scale
        for index in np.argsort(np.abs(padded - padded[seed_index]).sum(1), kind="stable"):
            union = np.concatenate([np.minimum(box[:2], padded[index, :2]), np.maximum(box[2:], padded[index, 2:])])
            if is_pending[index] and (union[2:] - union[:2] <= max_extent).all():
                box, is_pending[index] = union, False
        is_pending[seed_index] = False
        tiles.append(Tile(box.astype(int), min(scale, *(max_extent * scale / (box[2:] - box[:2])).tolist())))
    return tiles


def expand_tile(tile: Tile, frame_size: Size, tile_size: Size) -> Integers:
    """Return the box around the tile that fills `tile_size`, for a network that takes one input size."""
    frame_limits = np.array(frame_size[::-1])
    extent = np.minimum(np.array(tile_size[::-1]) / tile.scale, frame_limits).astype(int)
    corner = ((tile.box[:2] + tile.box[2:] - extent) // 2).clip(0, frame_limits - extent)
    return np.concatenate([corner, corner + extent])


def restore_from_tile(detections: Detections, box: Integers, frame_size: Size) -> Detections:
    """Translate boxes from tile to frame pixels. Drop those that a tile edge inside the frame truncates."""
    boxes, is_inner_edge = detections.boxes + np.tile(box[:2], 2), box != [0, 0, *frame_size[::-1]]
    return Detections(boxes, detections.scores).select(~((np.abs(boxes - box) < 2) & is_inner_edge).any(1))
