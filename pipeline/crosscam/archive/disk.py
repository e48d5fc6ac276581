"""The data directory's free space, and the reserve file that makes deletion possible on a full disk."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_RESERVE_FILE = "reserve"
_RESERVE_FRACTION, _MIN_RESERVE_BYTES, _MAX_RESERVE_BYTES = 1 / 16, 2**20, 16 * 2**20
"""The minimum holds one commit of the archiver, which must be checkpointed before anything can be deleted."""


def get_reserve_size(directory: Path) -> int:
    """Return the size of the reserve file in bytes. A file system that reports no capacity gets none."""
    capacity = shutil.disk_usage(directory).total
    return capacity and min(max(int(_RESERVE_FRACTION * capacity), _MIN_RESERVE_BYTES), _MAX_RESERVE_BYTES)


def get_min_free_bytes(directory: Path) -> int:
    """Return the free bytes below which the disk counts as full. It exceeds what releasing the reserve frees."""
    return 3 * get_reserve_size(directory) // 2


def is_disk_full(directory: Path) -> bool:
    return shutil.disk_usage(directory).free < get_min_free_bytes(directory)


def describe_full_disk(directory: Path) -> str:
    return f"the disk of {directory} is full: it has less than {get_min_free_bytes(directory) / 1e6:.3g} MB free"


def fill_reserve(directory: Path) -> None:
    """Grow the reserve file to `get_reserve_size`, or until the disk is full."""
    with suppress(OSError), (directory / _RESERVE_FILE).open("ab", buffering=0) as file:
        if (missing_bytes := get_reserve_size(directory) - file.tell()) > 0:
            file.write(os.urandom(missing_bytes))  # zeros take no space on a file system that compresses


@contextmanager
def borrow_reserve(directory: Path) -> Iterator[None]:
    """Truncate the reserve file during the block if the disk is almost full: SQLite needs space to delete rows."""
    path = directory / _RESERVE_FILE
    if not path.exists() or shutil.disk_usage(directory).free >= get_reserve_size(directory) // 2:
        yield
        return
    os.truncate(path, 0)
    try:
        yield
    finally:
        fill_reserve(directory)
