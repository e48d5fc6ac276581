"""Parsing of MOTChallenge text files into box tables."""

import math
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np

from crosscam.common.arrays import Floats
from crosscam.errors import CrosscamError

FRAME, IDENTITY, TIME, BOX = 0, 1, 2, slice(3, 7)
"""The columns of a box table. `BOX` is left, top, right and bottom, in pixels."""


def read_mot_rows(path: Path, parse_last_column: Callable[[list[str]], float]) -> Floats:
    """Return a box table with zero times and an eighth column, which `parse_last_column` computes from a row's fields.

    Blank lines and a header are skipped.
    """
    rows = []
    for line_number, line in enumerate(path.read_text("utf-8-sig", errors="replace").splitlines(), 1):
        fields = re.split(r"[,;\s]+", line.replace('"', "").strip().rstrip(",;"))
        if not any(fields) or fields[0].lower().lstrip("#").startswith("frame"):
            continue
        try:
            frame, identity, left, top, width, height = map(float, fields[:6])
            if not math.isfinite(frame + identity + left + top + width + height) or (";" in line and "," in line):
                raise ValueError
            last_column = parse_last_column(fields)
        except ValueError:
            raise CrosscamError(f"{path}, line {line_number}: expected frame,id,left,top,width,height") from None
        except CrosscamError as error:
            raise CrosscamError(f"{path}, line {line_number}: {error}") from None
        rows.append([frame, identity, 0, left, top, left + width, top + height, last_column])
    return np.array(rows).reshape(-1, BOX.stop + 1)
