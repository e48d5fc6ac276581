"""File locks that coordinate the commands on one data directory."""

import fcntl
import logging
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from crosscam.common.files import create_private_directory, lock_path
from crosscam.errors import SiteRunningError

log = logging.getLogger("crosscam.site")


@contextmanager
def lock_for_run(directory: Path) -> Iterator[None]:
    """Refuse a second `run` on the directory, before it has changed anything."""
    with _open_lock(directory, "run.lock") as descriptor:
        if not _try_exclusive_lock(descriptor):
            raise SiteRunningError(f"another `crosscam run` on {directory}", is_directory_shared=True)
        yield


@contextmanager
def lock_for_index(directory: Path) -> Iterator[None]:
    """Wait for another `index` on the directory, which may be adding the same files."""
    with _open_lock(directory, "index.lock") as descriptor:
        if not _try_exclusive_lock(descriptor):
            log.info("Waiting for another `crosscam index` on %s", directory)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


@contextmanager
def lock_for_writing(directory: Path, conflict: str | None = None) -> Iterator[None]:
    """Take the shared writer lock. With `conflict`, a description of the other writers, raise if there are any."""
    with _open_lock(directory, "writers.lock") as descriptor:
        if conflict and not _try_exclusive_lock(descriptor):
            raise SiteRunningError(conflict, is_directory_shared=True)
        fcntl.flock(descriptor, fcntl.LOCK_SH)
        yield


def has_writers(directory: Path) -> bool:
    with lock_path(directory), _open_lock(directory, "writers.lock") as descriptor:
        return not _try_exclusive_lock(descriptor)


def _open_lock(directory: Path, name: str) -> AbstractContextManager[int]:
    (path := create_private_directory(directory) / name).touch(0o600)
    return lock_path(path, fcntl.LOCK_UN)


def _try_exclusive_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
