"""CUHK03 (Li et al., CVPR 2014) under the fixed split of Zhong et al., CVPR 2017, which the ECN paper uses."""

from io import BytesIO

import numpy as np

from crosscam.common.arrays import Pixels
from crosscam.common.dataset_files import DatasetFiles
from crosscam.common.extras import require_extra
from crosscam.datasets.market import QUERY_DIRECTORY, read_market
from crosscam.datasets.matlab import read_indices, read_variable
from crosscam.datasets.reid_dataset import FixedSplit, ReidDataset
from crosscam.errors import CrosscamError

_RELEASE_FILE_NAME = "cuhk-03.mat"


def read_cuhk03(files: DatasetFiles, box_source: str = "detected") -> FixedSplit:
    """Read the original release with the split file beside it, or CUHK03-NP, which has Market-1501's layout.

    `box_source` is "detected" or "labeled".
    """
    if files.list_images(f"{box_source}/{QUERY_DIRECTORY}"):
        return read_market(files, f"{box_source}/")
    split_file_name = f"cuhk03_new_protocol_config_{box_source}.mat"
    release_name, split_name = files.find_file(_RELEASE_FILE_NAME), files.find_file(split_file_name)
    if release_name is None or split_name is None:
        raise CrosscamError(
            f"{files.path}: expected {_RELEASE_FILE_NAME} (or cuhk03_release.zip) with {split_file_name}, or "
            f"CUHK03-NP's directories {box_source}/query and {box_source}/bounding_box_test"
        )
    names = [str(cell[0]) for cell in read_variable(files, split_name, "filelist").ravel()]
    identities, cameras = (read_variable(files, split_name, label).astype(int).ravel() for label in ("labels", "camId"))
    if not len(names) == len(identities) == len(cameras):
        raise CrosscamError(f"{files.path / split_name}: expected filelist, labels and camId of equal length")
    dataset = ReidDataset(_ReleaseImages(files, release_name, box_source), names, identities, cameras)

    def read_subset(variable: str) -> ReidDataset:
        return dataset.select_rows(read_indices(files, split_name, variable, len(names)))

    return FixedSplit(read_subset("query_idx"), read_subset("gallery_idx"), lambda: read_subset("train_idx"))


class _ReleaseImages:
    """The images of the release's HDF5 file: for each camera pair, a cell array of identities × 10 shots."""

    def __init__(self, files: DatasetFiles, name: str, box_source: str) -> None:
        require_extra("datasets", "reading cuhk-03.mat")
        import h5py

        self.path = files.path / name
        try:
            self._file = h5py.File(self.path if self.path.is_file() else BytesIO(files.read_bytes(name)))
            self._camera_pairs = [self._file[reference][:] for reference in self._file[box_source][0]]
        except (OSError, KeyError):
            raise CrosscamError(f"{self.path}: expected a MATLAB 7.3 file with the variable '{box_source}'") from None

    def read_image(self, name: str) -> Pixels:
        """Read the image for a `name` such as 1_023_2_07.png: camera pair, identity, camera and shot, each from 1."""
        try:
            pair_index, identity_index, _, shot_index = (
                int(number) - 1 for number in name.partition(".")[0].split("_")
            )
            image = self._file[self._camera_pairs[pair_index][shot_index, identity_index]][
                :
            ].T  # MATLAB stores the axes reversed
        except (ValueError, IndexError):
            image = None
        if image is None or image.ndim != 3:
            raise CrosscamError(f"{self.path} has no image {name}")
        return np.ascontiguousarray(image, np.uint8)
