"""A directory of crops named `<identity>_c<camera>_<n>.jpg`. Anything may follow the camera, as in Market-1501."""

import re

import numpy as np

from crosscam.common.dataset_files import DatasetFiles, get_base_name
from crosscam.datasets.reid_dataset import ReidDataset

_NAME_PATTERN = re.compile(r"(\d+|x+)_c(\d+)")


def read_named_crops(files: DatasetFiles, directory: str | None = None) -> ReidDataset:
    """Return the images with such a name, in `directory` or in all of `files`. The result may be empty.

    The identity `xxxxx` marks an unlabelled crop. Each of these gets a negative identity of its own, from -2 down.
    """
    matches = {
        name: match for name in files.list_images(directory) if (match := _NAME_PATTERN.match(get_base_name(name)))
    }
    identities = [int(match[1]) if match[1].isdigit() else -2 - index for index, match in enumerate(matches.values())]
    cameras = [int(match[2]) for match in matches.values()]
    return ReidDataset(files, list(matches), np.array(identities, int), np.array(cameras, int))
