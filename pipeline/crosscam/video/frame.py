"""The frame type, and the protocol of the readers that yield it."""

from collections.abc import Generator
from dataclasses import dataclass
from typing import Protocol

from crosscam.common.arrays import Pixels
from crosscam.config.site import Zone
from crosscam.video.image import FrameImage
from crosscam.video.reader_state import ReaderState


@dataclass(frozen=True)
class Frame:
    camera: str
    number: int
    """The 1-based index among all of the camera's frames, including those that are not analysed."""
    time: float
    """The capture time, in Unix seconds. It increases strictly within a camera."""
    image: FrameImage
    ignored_zones: tuple[Zone, ...] = ()

    @property
    def size(self) -> tuple[int, int]:
        """Height and width, in pixels."""
        return self.image.size

    def to_rgb(self) -> Pixels:
        """Return the RGB pixels. The conversion is lazy, because it costs as much as decoding."""
        return self.image.to_rgb()


class FrameReader(Protocol):
    name: str
    is_live: bool
    duration_seconds: float | None
    """None if it is not known before reading."""
    size: tuple[int, int] | None
    """The first frame's height and width, or None if they are not known before reading."""

    def read_frames(self, state: ReaderState | None = None) -> Generator[Frame, None, None]: ...
