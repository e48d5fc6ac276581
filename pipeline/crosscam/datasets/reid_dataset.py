"""The types that all data set readers return, and the readers of two generic layouts."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Protocol, Self

import numpy as np

from crosscam.common.arrays import Integers, Pixels
from crosscam.common.dataset_files import DatasetFiles, get_base_name
from crosscam.errors import CrosscamError


class ImageSource(Protocol):
    path: Path

    def read_image(self, name: str) -> Pixels: ...


@dataclass(frozen=True)
class ReidDataset:
    source: ImageSource
    names: list[str]
    identities: Integers
    cameras: Integers
    tracklets: Mapping[str, Sequence[str]] | None = None
    """In a video data set, the frame names of each item in `names`."""

    def get_frame_names(self, name: str) -> Sequence[str]:
        return (name,) if self.tracklets is None else self.tracklets[name]

    def select_rows(self, rows: Integers) -> Self:
        names = [self.names[row] for row in rows]
        return replace(self, names=names, identities=self.identities[rows], cameras=self.cameras[rows])


@dataclass(frozen=True)
class FixedSplit:
    """A benchmark with a published division into training set, queries and gallery."""

    query: ReidDataset
    gallery: ReidDataset
    read_training: Callable[[], ReidDataset]
    """Reads the training split on demand, so that only fitted methods need it on disk."""


def read_labelled_images(files: DatasetFiles, directory: str, pattern: str, example: str) -> ReidDataset:
    """Read the images in `directory` whose names match `pattern`, whose two groups are identity and camera."""
    matches = [
        (name, match) for name in files.list_images(directory) if (match := re.match(pattern, get_base_name(name)))
    ]
    if not matches:
        raise CrosscamError(f"{files.path}: expected a directory '{directory}' of images named like {example}")
    names = [name for name, _ in matches]
    if len(parent_directories := sorted({name.rpartition("/")[0] for name in names})) > 1:
        raise CrosscamError(
            f"{files.path}: expected one directory '{directory}', found {' and '.join(parent_directories)}"
        )
    identities, cameras = (np.array([int(match[group]) for _, match in matches]) for group in (1, 2))
    return ReidDataset(files, names, identities, cameras)


def read_identity_directories(files: DatasetFiles) -> ReidDataset:
    """Read a data set with one directory of crops for each identity. Each crop gets a camera label of its own."""
    names = files.list_images()
    directories, identities = np.unique([str(PurePosixPath(name).parent) for name in names], return_inverse=True)
    if len(directories) < 2:
        raise CrosscamError(
            f"{files.path}: expected Market-1501's bounding_box_train directory, images named like 00001_c1_0.jpg, "
            "or a directory of images for each of two or more people"
        )
    return ReidDataset(files, names, identities, np.arange(len(names)))
