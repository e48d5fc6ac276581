"""The archive's SQLite file, with one connection per thread."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from crosscam.archive.disk import get_reserve_size
from crosscam.archive.schema import SCHEMA_VERSION, migrate_schema
from crosscam.common.files import create_private_directory, lock_path
from crosscam.errors import CrosscamError, NewerFormatError

ARCHIVE_FILE = "archive.sqlite"
_MIN_SQLITE_VERSION = (3, 35)
"""The first version with RETURNING, and with ON CONFLICT without a target."""
_BUSY_TIMEOUT_SECONDS = 30
_PAGE_BYTES = 4096


class Archive:
    """The archive in a data directory. Opening it migrates an older schema. Any thread may use it."""

    def __init__(self, directory: Path, *, create: bool = False) -> None:
        self.directory, self.path = directory, directory / ARCHIVE_FILE
        self._thread_state = threading.local()
        if sqlite3.sqlite_version_info < _MIN_SQLITE_VERSION:
            required = ".".join(map(str, _MIN_SQLITE_VERSION))
            raise CrosscamError(
                f"the archive needs SQLite {required} or later, and this Python is linked to {sqlite3.sqlite_version}"
            )
        if create:
            create_private_directory(directory)
            self.path.touch(0o600)
        elif not self.path.is_file():
            raise CrosscamError(
                f"there is no archive in {directory}: `crosscam run --data-dir` and `crosscam index` write one"
            )
        try:
            with closing(sqlite3.connect(self.path, _BUSY_TIMEOUT_SECONDS)) as connection:
                version = connection.execute("PRAGMA user_version").fetchone()[0]
        except sqlite3.DatabaseError as error:
            raise CrosscamError(f"{self.path} is not a readable archive: {error}") from None
        if version > SCHEMA_VERSION:
            raise NewerFormatError(self.path, version, SCHEMA_VERSION)
        if version < SCHEMA_VERSION:
            with lock_path(directory):  # concurrent changes of the journal mode fail without waiting
                migrate_schema(self.connection)

    @property
    def connection(self) -> sqlite3.Connection:
        if not hasattr(self._thread_state, "connection"):
            self._thread_state.connection = sqlite3.connect(self.path, _BUSY_TIMEOUT_SECONDS, isolation_level=None)
            # On a full disk, a checkpoint of the whole write-ahead log must fit in the reserve.
            checkpoint_pages = max(get_reserve_size(self.directory) // 4 // _PAGE_BYTES, 1)
            self._thread_state.connection.executescript(
                "PRAGMA secure_delete = ON; PRAGMA foreign_keys = ON; PRAGMA synchronous = FULL;"
                f"PRAGMA wal_autocheckpoint = {checkpoint_pages}"
            )
        return self._thread_state.connection

    def execute(self, statement: str, *parameters: object) -> sqlite3.Cursor:
        return self.connection.execute(statement, parameters)

    def fetch_value(self, statement: str, *parameters: object) -> Any:
        """Return the first column of the first row, or None if there is no row."""
        rows = self.execute(statement, *parameters).fetchall()
        return rows[0][0] if rows else None

    @contextmanager
    def write_transaction(self) -> Iterator[None]:
        """Run the block in a transaction. Wait for other writers without a timeout: an erasure can take minutes."""
        with self.connection:
            while not self.connection.in_transaction:
                try:
                    self.execute("BEGIN IMMEDIATE")
                except sqlite3.OperationalError as error:
                    if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                        raise
            yield

    def get_metadata(self, key: str) -> Any:
        return self.fetch_value("SELECT value FROM meta WHERE key = ?", key)

    def set_metadata(self, key: str, value: object) -> None:
        self.execute("INSERT OR REPLACE INTO meta VALUES (?, ?)", key, value)

    def increment_counter(self, key: str) -> int:
        """Add 1 to the metadata value `key`, which starts at 0, and return the result."""
        statement = "INSERT INTO meta VALUES (?, 1) ON CONFLICT DO UPDATE SET value = value + 1 RETURNING value"
        return self.fetch_value(statement, key)
