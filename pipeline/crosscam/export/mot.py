"""The MOTChallenge text format."""

from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from crosscam.common.arrays import Floats
from crosscam.common.mot_rows import BOX, FRAME, IDENTITY, read_mot_rows
from crosscam.errors import CrosscamError

_ROW_FORMAT = "%d,%d,%.1f,%.1f,%.1f,%.1f,1,-1,-1,-1\n"
STATUS = 7
"""The column that ground truth adds to a box table. It holds `COUNTED`, `IGNORED` or `DISTRACTOR`."""
COUNTED, IGNORED, DISTRACTOR = 0, 1, 2
_PEDESTRIAN_CLASSES = (1, -1)
_DISTRACTOR_CLASSES = (2, 7, 8, 12)
"""A person on a vehicle, a static person, a distractor and a reflection."""
_MOT20_DISTRACTOR_CLASSES = (*_DISTRACTOR_CLASSES, 6)
"""MOT20 adds non-motorised vehicles."""
_LAST_CLASS = 13


def format_mot(table: Floats) -> str:
    corners, ends = np.hsplit(table[:, BOX], 2)
    rows = np.column_stack([table[:, FRAME], table[:, IDENTITY], corners, ends - corners])
    return "".join(_ROW_FORMAT % tuple(row) for row in rows.tolist())


def read_mot(path: Path) -> Floats:
    """Return a box table, with no times. Columns after the sixth are ignored."""
    return _read_table(path, lambda fields: COUNTED)[:, :STATUS]


def read_ground_truth(path: Path) -> Floats:
    """Return a box table with the column STATUS, by the rules of MOTChallenge's evaluation.

    A row is ignored if its seventh column is 0. In rows of eight or nine columns, the eighth is the class. Rows of
    ten, as in MOT15, have world coordinates there.
    """
    distractor_classes = _MOT20_DISTRACTOR_CLASSES if path.stem.startswith("MOT20") else _DISTRACTOR_CLASSES

    def get_status(fields: list[str]) -> int:
        object_class = float(fields[7]) if len(fields) in (8, 9) else -1
        if object_class not in (-1, *range(1, _LAST_CLASS + 1)):
            raise CrosscamError(f"expected a class of 1 to {_LAST_CLASS}, or -1, in column 8; got {fields[7]}")
        if object_class in distractor_classes:
            return DISTRACTOR
        is_flagged = len(fields) > 6 and float(fields[6]) == 0
        return COUNTED if object_class in _PEDESTRIAN_CLASSES and not is_flagged else IGNORED

    return _read_table(path, get_status)


def _read_table(path: Path, get_status: Callable[[list[str]], int]) -> Floats:
    table = read_mot_rows(path, get_status)
    counted = table[table[:, STATUS] == COUNTED]
    if len(np.unique(counted[:, [FRAME, IDENTITY]], axis=0)) < len(counted):
        raise CrosscamError(f"{path} has two boxes with the same id in one frame")
    return table


def read_mot_directory(
    directory: Path, cameras: Iterable[str] | None = None, read_file: Callable[[Path], Floats] = read_mot
) -> dict[str, Floats]:
    """Return the table of each `<camera>.txt` in `directory`, or only of `cameras`, by camera name."""
    names = sorted(path.stem for path in directory.glob("[!.]*.txt")) if cameras is None else list(cameras)
    missing = [f"{name}.txt" for name in names if not (directory / f"{name}.txt").is_file()]
    if missing or not names:
        raise CrosscamError(f"{directory}: expected {', '.join(missing) or 'a <camera>.txt file for each camera'}")
    return {name: read_file(directory / f"{name}.txt") for name in names}
