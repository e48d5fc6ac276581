"""Packing regions of one frame into a small input for the detector."""

from dataclasses import dataclass

import numpy as np

from crosscam.common.arrays import Booleans, Floats, Integers, Pixels
from crosscam.detection.detections import Detections, compute_intersection_matrix
from crosscam.inference.resize import fit_image
from crosscam.inference.runner import PADDING_GREY, Size

_GAP_PIXELS = 4
_PACKING_OPTIONS = ((40, 1), (24, 1), (12, 1), (0, 1), (0, 0.92), (0, 0.85))
"""Context margin in pixels and shrink factor, in order of preference. Context helps most with small, weak boxes."""
# Sorted by area. The list is short, because the runtime compiles and caches kernels for each shape.
_CANVASES = (
    (128, 128), (128, 192), (160, 192), (128, 320), (192, 256), (160, 384), (224, 320), (288, 320), (256, 448),
    (352, 480), (384, 576), (512, 768), (640, 1024),
)  # fmt: skip


@dataclass(frozen=True)
class Regions:
    boxes: Integers
    """N × (left, top, right, bottom) in the frame's pixels. No two overlap."""
    scales: Floats
    """The resize factor of each region."""
    is_shrinkable: Booleans
    """Whether each region may be scaled down further to fit a smaller canvas."""


@dataclass(frozen=True)
class Mosaic:
    regions: Regions
    source_boxes: Integers
    """Each region with its context margin, in frame pixels."""
    canvas_boxes: Integers
    """The position of each source box on the canvas."""
    canvas: Size

    def compose_canvas(self, image: Pixels) -> Pixels:
        canvas = np.full((*self.canvas, 3), PADDING_GREY, np.uint8)
        for (left, top, right, bottom), canvas_box in zip(self.source_boxes, self.canvas_boxes, strict=True):
            target = canvas[canvas_box[1] : canvas_box[3], canvas_box[0] : canvas_box[2]]
            target[:] = fit_image(image[top:bottom, left:right], target.shape[:2])
        return canvas

    def restore_detections(self, detections: Detections, frame_size: Size) -> tuple[Detections, Booleans]:
        """Map boxes from canvas to frame pixels, and flag those that a source box truncates inside the frame.

        A box centred in a context margin is dropped, because margins can show a person twice or partially.
        """
        region_indices = compute_intersection_matrix(detections.boxes, self.canvas_boxes.astype(float)).argmax(1)
        canvas_boxes, source_boxes, regions = (
            boxes[region_indices].reshape(-1, 2, 2)
            for boxes in (self.canvas_boxes, self.source_boxes, self.regions.boxes)
        )
        corners = detections.boxes.reshape(-1, 2, 2).clip(canvas_boxes[:, :1], canvas_boxes[:, 1:])
        is_truncated = (np.abs(corners - canvas_boxes) < 1) & (source_boxes != [(0, 0), frame_size[::-1]])
        corners = source_boxes[:, :1] + (corners - canvas_boxes[:, :1]) * np.diff(source_boxes, axis=1) / np.diff(
            canvas_boxes, axis=1
        )
        centres, sizes = corners.mean(1), corners[:, 1] - corners[:, 0]
        is_kept = ((regions[:, 0] <= centres) & (centres < regions[:, 1]) & (sizes >= 2)).all(1)
        return Detections(corners.reshape(-1, 4), detections.scores).select(is_kept), is_truncated.any((1, 2))[is_kept]


def pack_regions(regions: Regions, frame_size: Size, max_pixel_count: int, pixel_aspect: float = 1) -> Mosaic | None:
    """Pack `regions` on the smallest canvas that fits. Return None if it has at least `max_pixel_count` pixels."""
    margins, shrink_factors = np.array(_PACKING_OPTIONS).T[..., None, None]
    scales = regions.scales[:, None] * np.where(regions.is_shrinkable[:, None], shrink_factors, 1)
    source_boxes = (regions.boxes + margins / scales * [-1, -1, 1, 1]).clip(0, frame_size[::-1] * 2).astype(int)
    aspect_correction = np.array([pixel_aspect**0.5, pixel_aspect**-0.5])  # to square pixels of the same area
    sizes = np.ceil((source_boxes[..., 2:] - source_boxes[..., :2]) * scales * aspect_correction).astype(
        int
    )  # options × regions × 2
    areas = sizes.prod(2).sum(1).tolist()
    for height, width in _CANVASES:
        for option_index, area in enumerate(areas):
            if area <= height * width < max_pixel_count and (
                corners := _pack_rectangles(sizes[option_index], height, width)
            ):
                return Mosaic(
                    regions,
                    source_boxes[option_index],
                    np.hstack([corners, corners + sizes[option_index]]),
                    (height, width),
                )
    return None


def find_smallest_canvas(size: Size) -> Size | None:
    return next((canvas for canvas in _CANVASES if canvas[0] >= size[0] and canvas[1] >= size[1]), None)


def _pack_rectangles(sizes: Integers, height: int, width: int) -> list[tuple[int, int]] | None:
    """Return each rectangle's top left corner, or None if they do not fit (guillotine packing, best area fit).

    Rectangles are inserted in order of decreasing height.
    """
    corners, free_rectangles = [(0, 0)] * len(sizes), [(0, 0, width + _GAP_PIXELS, height + _GAP_PIXELS)]
    for index in np.argsort(-sizes[:, 1], kind="stable"):
        padded_width, padded_height = (sizes[index] + _GAP_PIXELS).tolist()
        candidates = [
            rectangle for rectangle in free_rectangles if rectangle[2] >= padded_width and rectangle[3] >= padded_height
        ]
        if not candidates:
            return None
        left, top, free_width, free_height = rectangle = min(
            candidates, key=lambda rectangle: rectangle[2] * rectangle[3]
        )
        free_rectangles.remove(rectangle)
        free_rectangles += [
            (left + padded_width, top, free_width - padded_width, padded_height),
            (left, top + padded_height, free_width, free_height - padded_height),
        ]
        corners[index] = left, top
    return corners
