"""The single-shot part of PRID 2011 (Hirzer et al., SCIA 2011), as a test set."""

import re

import numpy as np

from crosscam.common.dataset_files import DatasetFiles, get_base_name
from crosscam.datasets.named_crops import read_named_crops
from crosscam.datasets.reid_dataset import FixedSplit, ReidDataset
from crosscam.errors import CrosscamError

_SHARED_IDENTITY_COUNT = 200
_CAMERA_B_OFFSET = 10_000


def read_prid(files: DatasetFiles) -> FixedSplit:
    """Read PRID. The queries are the crops of identities seen by both cameras, and the gallery is every crop.

    Published results use random splits and a gallery from camera B alone, so they are not comparable.
    """
    dataset = _read_any_layout(files)
    is_shared = [np.ptp(dataset.cameras[dataset.identities == identity]) > 0 for identity in dataset.identities]
    if not any(is_shared):
        raise CrosscamError(f"{files.path}: expected people seen by both cameras, found none")

    def read_training() -> ReidDataset:
        raise CrosscamError("prid has no training split: use --method pse or --patch-model")

    return FixedSplit(dataset.select_rows(np.flatnonzero(is_shared)), dataset, read_training)


def _read_any_layout(files: DatasetFiles) -> ReidDataset:
    for dataset in (
        _read_original_layout(files),
        read_named_crops(files, "prid" if files.list_images("prid") else None),
    ):
        if dataset.names:
            return dataset
    raise CrosscamError(
        f"{files.path}: expected directories 'cam_a' and 'cam_b' of images named like person_0001.png, "
        "or images named like 00001_c1_0.jpg"
    )


def _read_original_layout(files: DatasetFiles) -> ReidDataset:
    """Read `cam_a` and `cam_b`. Both number their identities from 1, but only the first 200 are the same people."""
    names, identities, cameras = [], [], []
    for camera, directory in enumerate(("cam_a", "cam_b")):
        for name in files.list_images(directory):
            if match := re.match(r"person_(\d{4})\.", get_base_name(name)):
                number = int(match[1])
                names.append(name)
                identities.append(number + camera * _CAMERA_B_OFFSET * (number > _SHARED_IDENTITY_COUNT))
                cameras.append(camera)
    return ReidDataset(files, names, np.array(identities, int), np.array(cameras, int))
