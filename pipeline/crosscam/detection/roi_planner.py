"""Planning of the regions of interest (ROIs) in which the detector runs, for one camera."""

import math
import zlib
from dataclasses import dataclass, replace

import numpy as np

from crosscam.common.arrays import Booleans, Floats
from crosscam.detection.detections import NO_DETECTIONS, Detections, compute_intersection_matrix
from crosscam.detection.mosaic import Regions
from crosscam.detection.motion_detector import MotionDetector, find_blobs, get_cell_slices, has_motion
from crosscam.detection.tiles import MAX_FRAME_SCALE, SMALL_HEIGHT, Tile, cover_with_tiles, get_tile_size
from crosscam.inference.resize import compute_reduced_size
from crosscam.inference.runner import Size
from crosscam.video.image import FrameImage

_MAX_CELL_PIXELS = 12
"""In the frame's own pixels, so that a small person in a large frame still changes several cells."""
# Other lengths are in pixels of the frame as reduced to the detector's size.
_CELL_SIZE = 4
_MARGIN = 8
_MIN_REGION_EXTENT = np.array([48, 72])
_CONTEXT_FRACTIONS = np.array([0.15, 0.12])
"""The horizontal and vertical margin around a person, as fractions of the person's height."""
_TARGET_PERSON_HEIGHT = 70
"""The region of a taller tracked person is scaled down towards this height."""
_WEAK_HEIGHT, _WEAK_SCORE, _WEAK_MARGIN = 64, 0.6, 20
"""A weak track is below both this height and this score. It gets the wider margin and is not scaled down."""
_MIN_ZOOM = 0.5
_UPSCALE_ZOOM, _UPSCALE_SCORE, _UPSCALE_REGION_HEIGHT = 1.4, 0.45, 110
"""A region is upscaled if it contains a weak track that is unstable or below this score, or is short and has no track.

Without upscaling, the detector's recall for such people is lower in a region than in the full frame.
"""
_FULL_SCALE_INTERVAL_SECONDS = 1.0
_FULL_FRAME_INTERVAL_SECONDS = 10.0


@dataclass(frozen=True)
class ActiveTracks:
    """The live tracks of one camera, one row each."""

    last_detections: Detections
    """Each track's most recent detection."""
    search_boxes: Floats
    """The bounding box of each track's last and predicted boxes."""
    is_stable: Booleans
    """Whether each track is confirmed and was detected in the previous frame."""

    def select(self, mask: Booleans) -> "ActiveTracks":
        return ActiveTracks(self.last_detections.select(mask), self.search_boxes[mask], self.is_stable[mask])


@dataclass(frozen=True)
class DetectionPlan:
    regions: Regions | None
    """None selects the full frame."""
    stationary: Detections
    """The previous detections of the tracks outside `regions`, which have not moved."""
    tiles: tuple[Tile, ...] = ()
    """Processed in addition, for people who are too small for the regions and the full frame."""
    stationary_small: Detections = NO_DETECTIONS
    """The previous detections of the small tracks that have not moved, and so need no tile."""

    @property
    def needs_regions(self) -> bool:
        return self.regions is None or bool(len(self.regions.boxes))

    @property
    def needs_inference(self) -> bool:
        return self.needs_regions or bool(self.tiles)


_NO_REGIONS = Regions(np.zeros((0, 4), int), np.zeros(0), np.zeros(0, bool))
_FULL_FRAME_PLAN = DetectionPlan(None, NO_DETECTIONS)


class RoiPlanner:
    """Selects regions with motion, and those of moving or unstable tracks. One instance serves one frame size."""

    def __init__(self, detector_size: int) -> None:
        self._detector_size = detector_size
        self._motion_detector: MotionDetector | None = None
        self._next_full_frame_time = self._last_full_scale_time = self._next_large_blob_time = -math.inf
        self._random = np.random.default_rng(0)

    def plan_detection(self, image: FrameImage, time: float, tracks: ActiveTracks) -> DetectionPlan:
        """Return the plan for `image`. The caller must execute it, because the motion reference is updated."""
        scale = max(compute_reduced_size(image.size, self._detector_size)) / max(image.size)
        cell_pixels = min(_CELL_SIZE / scale, _MAX_CELL_PIXELS)
        height, width = (max(int(side / cell_pixels + 1e-6), 1) for side in image.size)
        luma = image.create_luma_thumbnail((height, width))
        heights = tracks.last_detections.heights
        is_small = (heights * scale < SMALL_HEIGHT) & (scale <= MAX_FRAME_SCALE)
        if self._motion_detector is None or time >= self._next_full_frame_time:
            self._motion_detector, self._last_full_scale_time = MotionDetector(luma), time
            # The image's hash jitters the interval: cameras that start together desynchronise, yet replays repeat.
            jitter = 0.8 + 0.4 * zlib.crc32(luma.tobytes()) / 2**32
            self._next_full_frame_time = time + _FULL_FRAME_INTERVAL_SECONDS * jitter
            return replace(
                _FULL_FRAME_PLAN, tiles=self._plan_tiles(tracks.search_boxes[is_small], heights[is_small], image.size)
            )
        motion_mask = self._motion_detector.compute_motion_mask(luma)
        if tracks.is_stable.all() and not motion_mask.any():
            return DetectionPlan(_NO_REGIONS, tracks.last_detections)
        if scale > MAX_FRAME_SCALE:
            return self._plan_regions(motion_mask, tracks, image.size, scale, time)
        cell_extents = np.tile(np.divide(image.size, luma.shape)[::-1], 2)
        small_tracks, heights = tracks.select(is_small), heights[is_small]
        has_moved = ~small_tracks.is_stable | np.array(
            [has_motion(motion_mask, box / cell_extents) for box in small_tracks.last_detections.boxes], bool
        )
        tracked_boxes = (
            _expand_boxes(small_tracks.search_boxes[has_moved], heights[has_moved, None] * _CONTEXT_FRACTIONS)
            / cell_extents
        )
        for box in tracked_boxes:
            motion_mask[get_cell_slices(box)] = False
        self._motion_detector.update_reference(tracked_boxes)
        plan = self._plan_regions(motion_mask, tracks.select(~is_small), image.size, scale, time)
        blob_boxes, blob_heights = self._sample_blob(find_blobs(motion_mask) * cell_extents, scale, time)
        tiles = self._plan_tiles(
            np.vstack([small_tracks.search_boxes[has_moved], blob_boxes]),
            np.append(heights[has_moved], blob_heights),
            image.size,
        )
        return replace(plan, tiles=tiles, stationary_small=small_tracks.last_detections.select(~has_moved))

    def _plan_tiles(self, targets: Floats, person_heights: Floats, frame_size: Size) -> tuple[Tile, ...]:
        return tuple(cover_with_tiles(targets, person_heights, frame_size, get_tile_size(self._detector_size)))

    def _sample_blob(self, blobs: Floats, scale: float, time: float) -> tuple[Floats, Floats]:
        """Return at most one of the untracked `blobs` as a tile target, and the height of a small person in it.

        One blob per frame bounds the cost of foliage and rain. A large one may be a crowd; it is sampled once a second.
        """
        heights = blobs[:, 3] - blobs[:, 1]
        is_small = heights * scale < 2 * SMALL_HEIGHT
        if not is_small.all() and time >= self._next_large_blob_time:
            self._next_large_blob_time = time + _FULL_SCALE_INTERVAL_SECONDS
            large_blob = self._random.choice(blobs[~is_small])
            centre = self._random.uniform(large_blob[:2], large_blob[2:])
            half_extent = np.array([[2, 1]]) * SMALL_HEIGHT / scale
            return _expand_boxes(np.tile(centre, 2)[None], half_extent), np.array([SMALL_HEIGHT / scale / 2])
        indices = self._random.permutation(np.flatnonzero(is_small))[:1]
        return blobs[indices], heights[indices] / 2

    def _plan_regions(
        self, motion_mask: Booleans, tracks: ActiveTracks, frame_size: Size, scale: float, time: float
    ) -> DetectionPlan:
        """Plan regions for moving tracks and untracked motion. Clears the tracks' cells in `motion_mask`."""
        assert self._motion_detector
        frame_limits = np.tile(frame_size[::-1], 2)
        cell_extents = frame_limits / np.tile(motion_mask.shape[::-1], 2)
        heights = tracks.last_detections.heights
        is_weak = (heights * scale < _WEAK_HEIGHT) & (tracks.last_detections.scores < _WEAK_SCORE)
        min_margins = np.where(is_weak, _WEAK_MARGIN, _MARGIN) / scale
        track_regions = _expand_boxes(
            tracks.search_boxes, np.maximum(heights[:, None] * _CONTEXT_FRACTIONS, min_margins[:, None])
        )
        needs_detection = ~tracks.is_stable | np.array(
            [has_motion(motion_mask, box / cell_extents) for box in tracks.last_detections.boxes], bool
        )
        for box in track_regions[needs_detection]:
            motion_mask[get_cell_slices(box / cell_extents)] = False
        untracked_blobs = find_blobs(motion_mask) * cell_extents
        if not len(untracked_blobs) and not needs_detection.any():
            return DetectionPlan(_NO_REGIONS, tracks.last_detections)
        missing_extents = _MIN_REGION_EXTENT / scale - (untracked_blobs[:, 2:] - untracked_blobs[:, :2])
        blob_regions = _expand_boxes(untracked_blobs, np.maximum(missing_extents / 2, _MARGIN / scale))
        boxes = _merge_boxes(np.vstack([track_regions[needs_detection], blob_regions]), frame_limits)
        # A stationary track that a region intersects is included whole, because the region would truncate it.
        last_boxes = tracks.last_detections.boxes
        while (is_intersected := ~needs_detection & compute_intersection_matrix(last_boxes, boxes).any(1)).any():
            boxes = _merge_boxes(np.vstack([boxes, track_regions[is_intersected]]), frame_limits)
            needs_detection |= is_intersected
        self._motion_detector.update_reference(boxes / cell_extents)
        contains_track = compute_intersection_matrix(boxes, last_boxes) > 0
        needs_upscale = (
            contains_track & is_weak & ((tracks.last_detections.scores < _UPSCALE_SCORE) | ~tracks.is_stable)
        ).any(1)
        needs_upscale |= ~contains_track.any(1) & ((boxes[:, 3] - boxes[:, 1]) * scale < _UPSCALE_REGION_HEIGHT)
        contained_heights = np.where(contains_track, np.where(is_weak, 1, heights * scale), np.inf)
        return DetectionPlan(
            self._scale_regions(boxes, contained_heights, np.where(needs_upscale, _UPSCALE_ZOOM, 1) * scale, time),
            tracks.last_detections.select(~needs_detection),
        )

    def _scale_regions(self, boxes: Floats, heights: Floats, scales: Floats, time: float) -> Regions:
        """Scale each region down as far as its shortest person allows, except once a second, to find shorter ones.

        `heights` is regions × tracks, and is infinite where the track is outside the region.
        """
        min_heights = heights.min(1, initial=np.inf)
        is_shrinkable = (min_heights >= SMALL_HEIGHT) & (min_heights < np.inf)
        if time - self._last_full_scale_time >= _FULL_SCALE_INTERVAL_SECONDS - 1e-3:
            self._last_full_scale_time, is_shrinkable[:] = time, False
        zooms = np.where(is_shrinkable, (_TARGET_PERSON_HEIGHT / min_heights).clip(_MIN_ZOOM, 1), 1)
        return Regions(boxes.astype(int), scales * zooms, is_shrinkable)


def _expand_boxes(boxes: Floats, margins: Floats) -> Floats:
    return boxes + np.hstack([-margins, margins])


def _merge_boxes(boxes: Floats, frame_limits: Floats) -> Floats:
    """Return disjoint integer boxes, clipped to `frame_limits`, that cover `boxes`."""
    merged: list[list[float]] = []
    for left, top, right, bottom in boxes.round().clip(0, frame_limits).tolist():
        while other := next(
            (box for box in merged if box[0] < right and left < box[2] and box[1] < bottom and top < box[3]), None
        ):
            merged.remove(other)
            left, top = min(left, other[0]), min(top, other[1])
            right, bottom = max(right, other[2]), max(bottom, other[3])
        if left < right and top < bottom:
            merged.append([left, top, right, bottom])
    return np.array(merged).reshape(-1, 4)
