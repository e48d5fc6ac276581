"""The interface through which detectors and embedders run their networks."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from crosscam.common.arrays import DeviceArray, ImageArray

Size = tuple[int, int]
"""Height and width in pixels."""
PADDING_GREY = 114


@dataclass(frozen=True)
class Model:
    """A network that takes RGB in [0, 1], N × 3 × H × W, and returns a tuple of tensors."""

    builder: str
    """The `module:function` that builds the torch module from `path`. A string, so a cached export needs no torch."""
    path: Path
    tag: str
    """Identifies the weights by their content hash."""
    example_size: Size
    has_dynamic_size: bool = False
    """Whether one export serves every input size. Otherwise each size is exported by itself."""
    gpu_batch_size: int = 8
    """The length that each batch is padded to on a GPU."""


class Runner(Protocol):
    precision: str

    @property
    def is_compiling(self) -> bool:
        """Whether a call is blocked on compilation, which a stall watchdog must not count as a hang."""

    def __call__(self, images: Sequence[ImageArray], size: Size, canvas: Size | None = None) -> list[DeviceArray]:
        """Resize each image to `size`, pad it below and to the right up to `canvas`, and run the batch."""
