"""Market-1501 (Zheng et al., ICCV 2015)."""

import numpy as np

from crosscam.common.dataset_files import DatasetFiles
from crosscam.datasets.reid_dataset import FixedSplit, ReidDataset, read_labelled_images
from crosscam.errors import CrosscamError

TRAIN_DIRECTORY, QUERY_DIRECTORY, GALLERY_DIRECTORY = "bounding_box_train", "query", "bounding_box_test"
_DISTRACTOR_IDENTITY = 0


def read_market_split(files: DatasetFiles, directory: str) -> ReidDataset:
    """Read one of the three directories. Junk boxes, whose names start with -1, are skipped.

    Distractors keep identity 0.
    """
    return read_labelled_images(files, directory, r"(\d+)_c(\d+)", "0002_c1s1_000451_03.jpg")


def read_market(files: DatasetFiles, parent_prefix: str = "") -> FixedSplit:
    """Read the query and gallery splits.

    `parent_prefix` selects one of several sets in this layout: it is their parent directory, with a trailing slash.
    """
    query, gallery = (
        read_market_split(files, parent_prefix + QUERY_DIRECTORY),
        read_market_split(files, parent_prefix + GALLERY_DIRECTORY),
    )
    return FixedSplit(query, gallery, lambda: read_market_split(files, parent_prefix + TRAIN_DIRECTORY))


def read_distractors(files: DatasetFiles, count: int | None = None, seed: int = 0) -> ReidDataset:
    """Read every image as a distractor, or a random sample of `count` images.

    For one `seed`, a larger sample contains each smaller sample.
    """
    names = files.list_images()
    if len(names) < (count or 1):
        raise CrosscamError(f"{files.path}: expected at least {count or 1} distractor images, found {len(names)}")
    labels = np.full(len(names), _DISTRACTOR_IDENTITY)
    selected_rows = np.random.default_rng(seed).permutation(len(names))[:count]
    return ReidDataset(files, names, labels, labels).select_rows(np.sort(selected_rows))
