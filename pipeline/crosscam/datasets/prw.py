"""PRW (Zheng et al., CVPR 2017): person search in whole frames."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from crosscam.common.arrays import Floats, Integers
from crosscam.common.dataset_files import DatasetFiles, get_base_name
from crosscam.datasets.matlab import read_names, read_variable
from crosscam.errors import CrosscamError


class FrameBoxes(NamedTuple):
    frame_indices: Integers
    """The index of each box's frame in `PrwDataset.frame_names`."""
    corners: Floats
    """N × (left, top, right, bottom). A labelled box may reach beyond its frame."""

    def select_rows(self, rows: Integers) -> "FrameBoxes":
        return FrameBoxes(self.frame_indices[rows], self.corners[rows])


class LabelledBoxes(NamedTuple):
    boxes: FrameBoxes
    identities: Integers
    """Negative for an unidentified person."""


@dataclass(frozen=True)
class PrwDataset:
    files: DatasetFiles
    frame_names: list[str]
    """The test frames, followed by any other frames that queries are cropped from."""
    test_frame_count: int
    ground_truth: LabelledBoxes
    queries: LabelledBoxes


def read_prw(files: DatasetFiles) -> PrwDataset:
    """Read the labels of the test split. No image is decoded."""
    split_name, query_list_name = (
        _find_required_file(files, "frame_test.mat"),
        _find_required_file(files, "query_info.txt"),
    )
    test_frames = list(dict.fromkeys(read_names(files, split_name, "img_index_test")))
    query_frames, query_rows = _read_queries(files, query_list_name)
    frame_indices = {frame: index for index, frame in enumerate(dict.fromkeys(test_frames + query_frames))}
    images = {get_base_name(name): name for name in files.list_images("frames")}
    annotations = {get_base_name(name): name for name in files.names if "/annotations/" in f"/{name}"}
    frame_names = [_get_full_name(files, images, "frames", f"{frame}.jpg") for frame in frame_indices]
    tables = [
        _read_annotations(files, _get_full_name(files, annotations, "annotations", f"{frame}.jpg.mat"))
        for frame in test_frames
    ]
    ground_truth = _build_labelled_boxes(
        np.repeat(np.arange(len(test_frames)), list(map(len, tables))), np.vstack(tables)
    )
    queries = _build_labelled_boxes(np.array([frame_indices[frame] for frame in query_frames]), query_rows)
    return PrwDataset(files, frame_names, len(test_frames), ground_truth, queries)


def _find_required_file(files: DatasetFiles, file_name: str) -> str:
    if (name := files.find_file(file_name)) is None:
        raise CrosscamError(
            f"{files.path}: expected PRW's directories 'frames' and 'annotations' beside frame_test.mat and "
            f"query_info.txt; {file_name} is missing"
        )
    return name


def _get_full_name(files: DatasetFiles, full_names: dict[str, str], directory: str, file_name: str) -> str:
    if file_name not in full_names:
        raise CrosscamError(f"{files.path}: expected PRW's {directory}/{file_name}")
    return full_names[file_name]


def _read_annotations(files: DatasetFiles, name: str) -> Floats:
    table = read_variable(files, name, "box_new", "anno_file", "anno_previous")
    if table.size and not (table.shape[1:] == (5,) and table.dtype.kind in "iuf" and np.isfinite(table).all()):
        raise CrosscamError(f"{files.path / name}: expected rows of five numbers: id, x, y, w and h")
    return table.reshape(-1, 5).astype(float)


def _read_queries(files: DatasetFiles, name: str) -> tuple[list[str], Floats]:
    frames, rows = [], []
    for line_number, line in enumerate(files.read_bytes(name).decode("utf-8-sig", "replace").splitlines(), 1):
        if not line.strip():
            continue
        *fields, frame = line.split()
        try:
            rows.append(np.asarray_chkfinite(fields, float).reshape(5))
        except ValueError:
            raise CrosscamError(f"{files.path / name}, line {line_number}: expected 'id x y w h frame'") from None
        frames.append(frame)
    if not rows:
        raise CrosscamError(f"{files.path / name}: expected lines of 'id x y w h frame', found none")
    return frames, np.array(rows)


def _build_labelled_boxes(frame_indices: Integers, rows: Floats) -> LabelledBoxes:
    corners = np.hstack([rows[:, 1:3], rows[:, 1:3] + rows[:, 3:]])
    return LabelledBoxes(FrameBoxes(frame_indices, corners), rows[:, 0].astype(int))
