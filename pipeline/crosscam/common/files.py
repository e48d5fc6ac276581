"""Atomic file writes, file locks and owner-only directories."""

import fcntl
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, and rename it to `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # The prefix is random, because containers that share a volume can have equal PIDs.
    temporary_path = path.with_name(f".{secrets.token_hex(4)}.{path.name}")
    try:
        yield temporary_path
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


@contextmanager
def lock_path(path: Path, operation: int = fcntl.LOCK_EX) -> Iterator[int]:
    """Hold a `flock` on an existing file or directory, and yield its descriptor. Process exit releases it."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, operation)
        yield descriptor
    finally:
        os.close(descriptor)


def create_private_directory(directory: Path) -> Path:
    directory.mkdir(0o700, parents=True, exist_ok=True)
    return directory
