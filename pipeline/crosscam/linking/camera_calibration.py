"""What a matcher has learned about a site's cameras, to start a later matcher from."""

import logging
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import TypeAdapter, ValidationError
from typing_extensions import TypedDict

from crosscam.common.files import write_atomically
from crosscam.errors import CrosscamError
from crosscam.linking.embedding_sum import EmbeddingSum
from crosscam.linking.transitions import CameraPair, Comparison

log = logging.getLogger(__name__)
VERSION = 1
_FILE_NAME = "adaptation.json"


class _StoredCalibration(TypedDict):
    version: int
    embedder: str
    cameras: dict[str, tuple[float, list[float]]]
    pairs: list[tuple[CameraPair, list[Comparison]]]


_ADAPTER = TypeAdapter(_StoredCalibration)


@dataclass(frozen=True)
class CameraCalibration:
    camera_sums: dict[str, EmbeddingSum] = field(default_factory=dict)
    """The sum over each camera's people."""
    comparisons: dict[CameraPair, list[Comparison]] = field(default_factory=dict)

    def save(self, directory: Path, embedder: str) -> None:
        cameras = {name: (people.weight, people.total.tolist()) for name, people in self.camera_sums.items()}
        pairs = list(self.comparisons.items())
        stored = _StoredCalibration(version=VERSION, embedder=embedder, cameras=cameras, pairs=pairs)
        with write_atomically(directory / _FILE_NAME) as temporary_path:
            temporary_path.write_bytes(_ADAPTER.dump_json(stored))

    @classmethod
    def load(cls, directory: Path, embedder: str) -> Self:
        path = directory / _FILE_NAME
        try:
            stored = _ADAPTER.validate_json(path.read_bytes())
        except (OSError, ValidationError):
            raise CrosscamError(f"{directory} is not a directory written by `crosscam calibrate`") from None
        if stored["version"] != VERSION:
            raise CrosscamError(f"{path} has format version {stored['version']}, and this Crosscam reads {VERSION}")
        if stored["embedder"] != embedder:
            log.info("%s is from the embedder %s: its camera means are learned again", path, stored["embedder"])
            return cls({}, dict(stored["pairs"]))  # transition times do not depend on the embedder
        cameras = stored["cameras"].items()
        sums = {name: EmbeddingSum(np.array(total, np.float32), weight) for name, (weight, total) in cameras}
        return cls(sums, dict(stored["pairs"]))
