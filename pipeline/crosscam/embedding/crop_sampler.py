"""Sampling of the crops of each track that are embedded."""

from dataclasses import dataclass

import cv2
import numpy as np

from crosscam.common.arrays import Floats, ImageArray, Pixels, to_numpy
from crosscam.config.site import CropSettings
from crosscam.embedding.context import locate_people, render_context_image
from crosscam.embedding.fidelity import compute_fidelity
from crosscam.inference.resize import compute_reduced_size, fit_image
from crosscam.messages.types import ContextBox
from crosscam.tracking.tracker import TrackedBox
from crosscam.video.frame import Frame
from crosscam.video.image import FrameImage

_INITIAL_CROP_COUNT = 3
_MAX_INTERVAL_FACTOR = 4
_STATIONARY_INTERVAL_FACTOR = 16
_TURN_VELOCITY_CHANGE = 0.5  # box heights per second: about a quarter turn at walking pace
_MIN_SHARPNESS_FRACTION = 0.6
_EXPIRY_SECONDS = 60


@dataclass(frozen=True)
class Crop:
    camera: str
    tracked: TrackedBox
    start_time: float
    """The start time of the crop's tracklet."""
    pixels: Pixels
    quality: float
    """The crop's weight in the tracklet's mean embedding, in (0, 1]."""
    concurrent_tracks: tuple[int, ...]
    """The other tracks in the same frame, except those with a possible identity switch since their last crop."""
    context: Pixels | None
    """A thumbnail of the frame. Only a track's first crop has one."""
    context_boxes: tuple[ContextBox, ...] | None = None
    """The boxes of all tracks in `context`."""


@dataclass
class _TrackletState:
    start_time: float
    latest_box: TrackedBox
    crop_count: int = 0
    last_cropped_box: TrackedBox | None = None
    sharpness: float = 0.0
    has_entered: bool = False
    """Whether the track has been away from the left and right borders."""
    crossing_time: float | None = None
    """The time of the track's latest crossing, if that was after this tracklet's last crop."""


class CropSampler:
    """Samples one camera: a new track immediately, then only unoccluded, sharp boxes at growing intervals."""

    def __init__(self, settings: CropSettings) -> None:
        self._settings = settings
        self._tracklets: dict[int, _TrackletState] = {}

    def sample_crops(self, frame: Frame, boxes: list[TrackedBox]) -> list[Crop]:
        self._tracklets = {
            track: tracklet
            for track, tracklet in self._tracklets.items()
            if frame.time - tracklet.latest_box.time < _EXPIRY_SECONDS
        }
        new_tracks = {tracked.track for tracked in boxes} - self._tracklets.keys()
        for tracked in boxes:
            self._tracklets.setdefault(tracked.track, _TrackletState(tracked.time, tracked)).latest_box = tracked
        current_boxes = [tracked for tracked in boxes if tracked.time == frame.time]
        latest_boxes = (tracklet.latest_box for tracklet in self._tracklets.values())
        crops, context_boxes = [], locate_people(latest_boxes, frame.size, frame.time) if new_tracks else None
        for tracked in current_boxes:
            is_new = tracked.track in new_tracks
            is_at_border = bool(tracked.box[0] < 2 or tracked.box[2] > frame.size[1] - 2)
            tracklet = self._update_tracklet(tracked, is_new, is_at_border)
            if not (is_new or self._is_due(tracklet, tracked)):
                continue
            pixels = download_crop(frame.image, tracked.box)
            if self._is_blurred(tracklet, pixels):
                continue
            tracklet.crop_count, tracklet.last_cropped_box = tracklet.crop_count + 1, tracked
            concurrent_tracks = tuple(
                other.track for other in current_boxes if other is not tracked and self._is_unambiguous(other)
            )
            context = (render_context_image(frame.image, tracked.box), context_boxes) if is_new else (None, None)
            crops.append(
                Crop(
                    frame.camera,
                    tracked,
                    tracklet.start_time,
                    pixels.copy(),
                    _compute_quality(tracked, is_at_border, pixels),
                    concurrent_tracks,
                    *context,
                )
            )
        return crops

    def _update_tracklet(self, tracked: TrackedBox, is_new: bool, is_at_border: bool) -> _TrackletState:
        """Return the box's tracklet. The first unoccluded box after a crossing starts one, dated from that crossing.

        A return to the left or right border counts as a crossing: one person may exit there as another enters.
        """
        tracklet = self._tracklets[tracked.track]
        tracklet.has_entered |= not is_at_border
        if (tracked.is_crossing and not is_new) or (is_at_border and tracklet.has_entered):
            tracklet.crossing_time = tracked.time
        elif tracklet.crossing_time is not None and self._is_unoccluded(tracked):
            tracklet = self._tracklets[tracked.track] = _TrackletState(
                tracklet.crossing_time, tracked, has_entered=not is_at_border
            )
        return tracklet

    def _is_unambiguous(self, tracked: TrackedBox) -> bool:
        """Return whether no identity switch can have occurred since the track's latest crop."""
        return not tracked.is_crossing and self._tracklets[tracked.track].crossing_time is None

    def _is_unoccluded(self, tracked: TrackedBox) -> bool:
        return not tracked.is_crossing and tracked.occluded_fraction <= self._settings.max_covered

    def _is_due(self, tracklet: _TrackletState, tracked: TrackedBox) -> bool:
        if tracklet.crossing_time is not None or not self._is_unoccluded(tracked):
            return False
        if (last_cropped_box := tracklet.last_cropped_box) is None:
            return True
        interval_factor = min(max(tracklet.crop_count + 1 - _INITIAL_CROP_COUNT, 1), _MAX_INTERVAL_FACTOR)
        if np.linalg.norm(tracked.velocity - last_cropped_box.velocity) > _TURN_VELOCITY_CHANGE:
            interval_factor = 1
        elif interval_factor == _MAX_INTERVAL_FACTOR and np.array_equal(tracked.box, last_cropped_box.box):
            interval_factor = _STATIONARY_INTERVAL_FACTOR
        return tracked.time - last_cropped_box.time + 1e-3 >= interval_factor * self._settings.interval_seconds

    def _is_blurred(self, tracklet: _TrackletState, pixels: Pixels) -> bool:
        """Compare the crop's sharpness with a moving average, and update that, so that lasting blur is accepted."""
        grey = cv2.cvtColor(fit_image(pixels, (64, 32)), cv2.COLOR_RGB2GRAY)
        sharpness = float(cv2.Laplacian(grey, cv2.CV_32F).std())
        is_blurred = sharpness < _MIN_SHARPNESS_FRACTION * tracklet.sharpness
        tracklet.sharpness = (tracklet.sharpness + sharpness) / 2 if tracklet.crop_count else sharpness
        return is_blurred


def download_crop(image: FrameImage, box: Floats) -> Pixels:
    """Return the contents of `box` in host memory, with square pixels."""
    pixels = to_numpy(crop_image(image.get_device_array(), box))
    return fit_image(pixels, compute_reduced_size(pixels.shape[:2], max(image.size), image.pixel_aspect))


def crop_image(image: ImageArray, box: Floats) -> ImageArray:
    (left, top), (right, bottom) = np.floor(box[:2]).astype(int), np.ceil(box[2:]).astype(int)
    return image[top:bottom, left:right]


def _compute_quality(tracked: TrackedBox, is_at_border: bool, pixels: Pixels) -> float:
    """Return a weight that is lower for a low score, occlusion, truncation by the frame's border, and low fidelity."""
    visibility = (1 - tracked.occluded_fraction) ** 2 * (0.3 if is_at_border else 1)
    return max(tracked.score * visibility * compute_fidelity(pixels), 0.01)
