"""Readers for the MATLAB files that hold the splits and labels of MARS, CUHK03 and PRW."""

from io import BytesIO
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.io import loadmat
from scipy.io.matlab import MatReadError

from crosscam.common.arrays import Integers
from crosscam.common.dataset_files import DatasetFiles
from crosscam.errors import CrosscamError


def read_variable(files: DatasetFiles, name: str, *variables: str) -> NDArray[Any]:
    """Return the first of `variables` that the file `name` contains."""
    try:
        contents = loadmat(BytesIO(files.read_bytes(name)), variable_names=variables)
        return next(contents[variable] for variable in variables if variable in contents)
    except (StopIteration, KeyError, ValueError, IndexError, OSError, NotImplementedError, MatReadError):
        expected_names = " or ".join(f"'{variable}'" for variable in variables)
        raise CrosscamError(f"{files.path / name}: expected a MATLAB file with the variable {expected_names}") from None


def read_names(files: DatasetFiles, name: str, variable: str) -> list[str]:
    """Read a cell array of strings."""
    cells = [np.ravel(cell) for cell in read_variable(files, name, variable).ravel()]
    if not cells or any(cell.dtype.kind != "U" or len(cell) != 1 for cell in cells):
        raise CrosscamError(f"{files.path / name}: expected '{variable}' to hold names")
    return [str(cell[0]).strip() for cell in cells]


def read_indices(files: DatasetFiles, name: str, variable: str, item_count: int) -> Integers:
    """Read MATLAB's 1-based indices into `item_count` items, and return them 0-based."""
    indices = read_variable(files, name, variable).astype(int).ravel() - 1
    if len(indices) == 0 or not np.all((indices >= 0) & (indices < item_count)):
        raise CrosscamError(f"{files.path / name}: expected '{variable}' to hold numbers from 1 to {item_count}")
    return indices
