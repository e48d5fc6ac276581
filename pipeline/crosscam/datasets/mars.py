"""MARS (Zheng et al., ECCV 2016), whose items are tracklets instead of single crops."""

import numpy as np

from crosscam.common.dataset_files import DatasetFiles, get_base_name
from crosscam.datasets.matlab import read_indices, read_variable
from crosscam.datasets.reid_dataset import FixedSplit, ReidDataset
from crosscam.errors import CrosscamError


def read_mars(files: DatasetFiles, max_frame_count: int | None = None) -> FixedSplit:
    """Read the test split. As in the authors' protocol, the gallery is every tracklet but junk, queries included.

    `max_frame_count` limits each tracklet to that many evenly spaced frames.
    """
    test_set = _read_tracklets(files, "test", max_frame_count)
    query = test_set.select_rows(
        read_indices(files, _find_info_file(files, "query_IDX.mat"), "query_IDX", len(test_set.names))
    )
    return FixedSplit(
        query, _remove_junk(test_set), lambda: _remove_junk(_read_tracklets(files, "train", max_frame_count))
    )


def _remove_junk(dataset: ReidDataset) -> ReidDataset:
    return dataset.select_rows(np.flatnonzero(dataset.identities >= 0))


def _find_info_file(files: DatasetFiles, file_name: str) -> str:
    if (name := files.find_file(file_name)) is None:
        raise CrosscamError(
            f"{files.path}: expected MARS's bbox_test (a directory or its zip) beside the 'info' directory of its "
            f"evaluation kit; info/{file_name} is missing"
        )
    return name


def _read_tracklets(files: DatasetFiles, split_name: str, max_frame_count: int | None) -> ReidDataset:
    table_name = _find_info_file(files, f"tracks_{split_name}_info.mat")
    table = read_variable(files, table_name, f"track_{split_name}_info").astype(int)
    frame_names = files.read_bytes(_find_info_file(files, f"{split_name}_name.txt")).decode(errors="replace").split()
    if table.shape[1:] != (4,) or not all(1 <= first <= last <= len(frame_names) for first, last in table[:, :2]):
        raise CrosscamError(
            f"{files.path / table_name}: expected rows of first frame, last frame, person and camera, "
            f"within the {len(frame_names)} lines of {split_name}_name.txt"
        )
    directory = f"bbox_{split_name}/"
    full_names = {get_base_name(name): name for name in files.list_images() if directory in name}
    tracklets = {}
    for row, (first, last, identity, _) in enumerate(table):
        frame_count = last - first + 1
        frame_indices = (
            np.linspace(first - 1, last - 1, min(frame_count, max_frame_count or frame_count)).round().astype(int)
        )
        try:
            tracklets[f"tracklet {row + 1}"] = (
                [full_names[frame_names[frame]] for frame in frame_indices] if identity >= 0 else []
            )
        except KeyError as error:
            raise CrosscamError(f"{files.path}: expected the image {error} under {directory}") from None
    return ReidDataset(files, list(tracklets), table[:, 2], table[:, 3], tracklets)
