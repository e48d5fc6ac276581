"""Writing distances or ranks to .npy files in blocks of rows, so that the whole matrix is never in memory."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from crosscam.common.arrays import Floats
from crosscam.common.files import write_atomically

BlockWriter = Callable[[Floats], None]
"""Receives consecutive row blocks of the queries × gallery distances."""


@contextmanager
def open_distance_writer(path: Path, query_count: int, gallery_size: int) -> Iterator[BlockWriter]:
    """Write the distances as float64. In float32, ECN's ties would lose their cosine order."""
    with _open_row_writer(path, (query_count, gallery_size), np.float64) as write_rows:
        yield write_rows


@contextmanager
def open_rank_writer(path: Path, query_count: int, rank_count: int) -> Iterator[BlockWriter]:
    """Write the int32 gallery indices of each query's `rank_count` nearest items. Ties go to the lower index."""
    with _open_row_writer(path, (query_count, rank_count), np.int32) as write_rows:
        yield lambda distances: write_rows(np.argsort(distances, axis=1, kind="stable")[:, :rank_count])


@contextmanager
def _open_row_writer(path: Path, shape: tuple[int, int], dtype: DTypeLike) -> Iterator[Callable[[NDArray[Any]], None]]:
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        header = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)

        def write_rows(rows: NDArray[Any]) -> None:
            file.write(np.ascontiguousarray(rows, dtype).data)

        yield write_rows
