"""Person detection in frames, batched across cameras."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import cv2
import numpy as np

from crosscam.common.arrays import Floats, ImageArray
from crosscam.config.site import DetectorSettings
from crosscam.detection.detections import MIN_BOX_AREA_PIXELS, Detections, compute_areas
from crosscam.detection.mosaic import find_smallest_canvas, pack_regions
from crosscam.detection.roi_planner import DetectionPlan
from crosscam.detection.tiles import SMALL_HEIGHT, Tile, expand_tile, get_tile_size, restore_from_tile
from crosscam.inference.resize import compute_reduced_size
from crosscam.inference.runner import Runner, Size
from crosscam.video.frame import Frame
from crosscam.video.image import FrameImage

_STRIDE = 32
_NMS_IOU_THRESHOLD = 0.6
_TRUNCATED_RETRY_SCORE = 0.4
"""A box that a region truncates triggers full-frame detection if it reaches this score."""


class Detector:
    def __init__(
        self, runner: Runner, settings: DetectorSettings, packs_regions: bool = False, batches_frames: bool = False
    ) -> None:
        """Wrap a `runner` that returns corner boxes (N × anchors × 4, in input pixels) and scores (N × anchors).

        Set `packs_regions` if a new input size is cheap for the runner, and `batches_frames` if batches are faster.
        """
        self.runner, self._settings = runner, settings
        self._packs_regions, self.batches_frames = packs_regions, batches_frames

    def check_cameras(self, cameras: Iterable[str]) -> None:
        """Raise `CrosscamError` if one of `cameras` is unsupported. A network supports every camera."""

    def detect_frames(self, frames: Sequence[Frame], plans: Sequence[DetectionPlan]) -> list[Detections]:
        """Execute each frame's plan. A subclass can instead look up boxes by camera and frame number."""
        return self.execute_plans([frame.image for frame in frames], plans)

    def execute_plans(self, images: Sequence[FrameImage], plans: Sequence[DetectionPlan]) -> list[Detections]:
        """Return all people in each image. The full frame is processed only if the plan's regions are insufficient."""
        results = {
            index: detections
            for index, (image, plan) in enumerate(zip(images, plans, strict=True))
            if (detections := self._detect_in_regions(image, plan)) is not None
        }
        full_frames = {index: image for index, image in enumerate(images) if index not in results}
        arrays = [image.get_device_array() for image in full_frames.values()]
        pixel_aspects = [image.pixel_aspect for image in full_frames.values()]
        results |= zip(full_frames, self.detect_images(arrays, pixel_aspects), strict=True)
        tile_detections = iter(
            self._detect_in_tiles(
                [(image, tile) for image, plan in zip(images, plans, strict=True) for tile in plan.tiles]
            )
        )
        return [
            self._add_small_people(
                results[index], [next(tile_detections) for _ in plan.tiles], plan, images[index].size
            )
            for index, plan in enumerate(plans)
        ]

    def _detect_in_tiles(self, tiles: Sequence[tuple[FrameImage, Tile]]) -> list[Detections]:
        tile_size = get_tile_size(self._settings.size)
        boxes = [tile.box if self._packs_regions else expand_tile(tile, image.size, tile_size) for image, tile in tiles]
        crops = [
            image.get_device_array()[box[1] : box[3], box[0] : box[2]]
            for (image, _), box in zip(tiles, boxes, strict=True)
        ]
        detections = []
        if self._packs_regions:
            for crop, (image, tile) in zip(crops, tiles, strict=True):
                size, canvas = compute_input_sizes(
                    crop.shape[:2], round(max(crop.shape[:2]) * tile.scale), image.pixel_aspect
                )
                detections += self._run_batch([crop], size, find_smallest_canvas(size) or canvas)
        elif crops:
            detections = self._run_batch(crops, tile_size, _list_fixed_canvases(self._settings.size)[0])
        return [
            restore_from_tile(tile_detections, box, image.size)
            for tile_detections, box, (image, _) in zip(detections, boxes, tiles, strict=True)
        ]

    def _add_small_people(
        self, detections: Detections, tile_detections: list[Detections], plan: DetectionPlan, frame_size: Size
    ) -> Detections:
        """Add the small boxes from tiles. A tall box in a tile may be part of a person who extends beyond it."""
        if not tile_detections and not len(plan.stationary_small.boxes):
            return detections
        max_height = 1.5 * SMALL_HEIGHT * max(frame_size) / self._settings.size
        for candidates in (plan.stationary_small, *tile_detections):
            detections = detections.concatenate(candidates.select(candidates.heights < max_height))
        return _suppress_duplicates(detections)

    def _detect_in_regions(self, image: FrameImage, plan: DetectionPlan) -> Detections | None:
        """Return None if full-frame detection is required: it costs no more, or a region truncates a person."""
        if not plan.needs_regions:
            return plan.stationary
        if not (self._packs_regions and plan.regions):
            return None
        full_canvas = compute_input_sizes(image.size, self._settings.size, image.pixel_aspect)[1]
        mosaic = pack_regions(plan.regions, image.size, full_canvas[0] * full_canvas[1], image.pixel_aspect)
        if mosaic is None:
            return None
        boxes, scores = self.runner([mosaic.compose_canvas(image.to_rgb())], mosaic.canvas)
        detections, is_truncated = mosaic.restore_detections(
            self._postprocess(boxes[0], scores[0], mosaic.canvas, mosaic.canvas), image.size
        )
        if (detections.scores[is_truncated] >= _TRUNCATED_RETRY_SCORE).any():
            return None
        return detections.concatenate(plan.stationary)

    def warm_up(self, frame_sizes: Iterable[Size]) -> None:
        """Compile the network for `frame_sizes`. On a GPU, capture the fixed canvases, which cover every size."""
        sizes = _list_fixed_canvases(self._settings.size) if self.batches_frames else set(frame_sizes) or [(360, 640)]
        self.detect_images([np.zeros((*size, 3), np.uint8) for size in sizes])

    def detect_images(
        self, images: Sequence[ImageArray], pixel_aspects: Sequence[float] | None = None
    ) -> list[Detections]:
        indices_by_shape: dict[tuple[Size, float], list[int]] = defaultdict(list)
        for index, image in enumerate(images):
            indices_by_shape[(image.shape[0], image.shape[1]), pixel_aspects[index] if pixel_aspects else 1].append(
                index
            )
        detections: dict[int, Detections] = {}
        for (shape, pixel_aspect), indices in indices_by_shape.items():
            size, canvas = compute_input_sizes(shape, self._settings.size, pixel_aspect)
            if self.batches_frames:
                canvas = next(
                    candidate for candidate in _list_fixed_canvases(self._settings.size) if candidate[0] >= size[0]
                )
            detections.update(
                zip(indices, self._run_batch([images[index] for index in indices], size, canvas), strict=True)
            )
        return [detections[index] for index in range(len(images))]

    def _run_batch(self, images: Sequence[ImageArray], size: Size, canvas: Size) -> list[Detections]:
        boxes, scores = self.runner(images, size, canvas)
        return [self._postprocess(boxes[row], scores[row], size, image.shape[:2]) for row, image in enumerate(images)]

    def _postprocess(self, boxes: Floats, scores: Floats, size: Size, shape: Size) -> Detections:
        is_candidate = scores >= self._settings.min_score
        limit = np.tile(shape[::-1], 2)
        boxes, scores = (boxes[is_candidate] * limit / np.tile(size[::-1], 2)).clip(0, limit), scores[is_candidate]
        return _suppress_duplicates(Detections(boxes, scores).select(compute_areas(boxes) >= MIN_BOX_AREA_PIXELS))


def _suppress_duplicates(detections: Detections) -> Detections:
    rectangles = np.hstack([detections.boxes[:, :2], detections.boxes[:, 2:] - detections.boxes[:, :2]])
    kept_indices = np.array(
        cv2.dnn.NMSBoxes(rectangles.tolist(), detections.scores.tolist(), 0, _NMS_IOU_THRESHOLD), int
    )
    return Detections(detections.boxes[kept_indices], detections.scores[kept_indices])


def compute_input_sizes(shape: Size, longer_side: int, pixel_aspect: float = 1) -> tuple[Size, Size]:
    """Return the reduced size of a frame in square pixels, and that size padded to the network's stride."""
    height, width = compute_reduced_size(shape, longer_side, pixel_aspect)
    return (height, width), (_round_up_to_stride(height), _round_up_to_stride(width))


def _list_fixed_canvases(longer_side: int) -> list[Size]:
    """Return the two canvases of a GPU: one for frames of 16:9 and wider, and a square for all others."""
    side = _round_up_to_stride(longer_side)
    return [(_round_up_to_stride(round(longer_side * 9 / 16)), side), (side, side)]


def _round_up_to_stride(length: int) -> int:
    return -(-length // _STRIDE) * _STRIDE
