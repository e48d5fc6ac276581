"""The context image: a thumbnail of the frame with a person's box outlined."""

from collections.abc import Iterable

import cv2
import numpy as np

from crosscam.common.arrays import Floats, Pixels
from crosscam.inference.resize import compute_reduced_size
from crosscam.inference.runner import Size
from crosscam.messages.types import MAX_CONTEXT_BOX_AGE_SECONDS, ContextBox
from crosscam.tracking.tracker import TrackedBox
from crosscam.video.image import FrameImage

_LONGER_SIDE = 320
_OUTLINE_COLOUR = (255, 196, 0)


def locate_people(boxes: Iterable[TrackedBox], frame_size: Size, time: float) -> tuple[ContextBox, ...]:
    """Return each track's latest box in fractions of the frame size, omitting boxes that are stale at `time`."""
    scale = np.array(frame_size[::-1] * 2)
    return tuple(
        ContextBox(tracked.track, tuple((tracked.box / scale).round(4).tolist()), round(time - tracked.time, 3))
        for tracked in boxes
        if time - tracked.time <= MAX_CONTEXT_BOX_AGE_SECONDS
    )


def render_context_image(image: FrameImage, box: Floats) -> Pixels:
    thumbnail = image.resize(compute_reduced_size(image.size, _LONGER_SIDE, image.pixel_aspect)).copy()
    left, top, right, bottom = (
        (box * np.tile(np.divide(thumbnail.shape[:2], image.size)[::-1], 2)).round().astype(int).tolist()
    )
    for colour, width in (((0, 0, 0), 3), (_OUTLINE_COLOUR, 1)):
        cv2.rectangle(thumbnail, (left - 2, top - 2), (right + 1, bottom + 1), colour, width + 1)
    return thumbnail
