"""VIPeR, i-LIDS and CUHK01: small data sets that are split at random, with one image pair for each identity."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from crosscam.common.arrays import Integers
from crosscam.common.dataset_files import DatasetFiles
from crosscam.datasets.reid_dataset import ReidDataset, read_labelled_images
from crosscam.errors import CrosscamError


class RandomSplit(NamedTuple):
    """Row indices into a `ReidDataset`. Each array is identities × 2: the query, then its match in another camera."""

    training: Integers
    test: Integers


def read_viper(files: DatasetFiles) -> ReidDataset:
    """Read VIPeR (Gray, Brennan and Tao, PETS 2007). A file name holds the identity and the viewing angle."""
    first, second = (
        read_labelled_images(files, directory, r"(\d+)_(\d+)", "000_45.bmp") for directory in ("cam_a", "cam_b")
    )
    cameras = np.repeat([0, 1], [len(first.names), len(second.names)])
    return ReidDataset(
        files, first.names + second.names, np.concatenate([first.identities, second.identities]), cameras
    )


def read_ilids(files: DatasetFiles) -> ReidDataset:
    """Read i-LIDS (Zheng et al., BMVC 2009). It has no camera labels, so the image number serves as the camera."""
    return read_labelled_images(files, "Persons", r"(\d{4})(\d{3})\.", "0001001.jpg")


def read_cuhk01(files: DatasetFiles) -> ReidDataset:
    """Read CUHK01 (Li et al., ACCV 2012). Images 1 and 2 of an identity are from one camera, 3 and 4 from the other."""
    dataset = read_labelled_images(files, "campus", r"(\d{4})(00[1-4])\.", "0001001.png")
    return replace(dataset, cameras=(dataset.cameras - 1) // 2)


def draw_random_split(dataset: ReidDataset, seed: int) -> RandomSplit:
    """Split the identities into two halves (section 4.1 of the DPML paper). An odd one goes to training."""
    generator = np.random.default_rng(seed)
    rows_by_identity = [np.flatnonzero(dataset.identities == identity) for identity in np.unique(dataset.identities)]
    rows_by_identity = [rows for rows in rows_by_identity if np.ptp(dataset.cameras[rows]) > 0]
    if len(rows_by_identity) < 4:
        raise CrosscamError(
            f"{dataset.source.path}: expected four or more people seen by two cameras, found {len(rows_by_identity)}"
        )
    pairs = []
    for identity_index in generator.permutation(len(rows_by_identity)):
        rows = generator.permutation(rows_by_identity[identity_index])
        cameras = dataset.cameras[rows]
        pair = rows[[0, int(np.argmax(cameras != cameras[0]))]]
        pairs.append(pair[np.argsort(dataset.cameras[pair])])
    return RandomSplit(*np.array_split(np.array(pairs), 2))
