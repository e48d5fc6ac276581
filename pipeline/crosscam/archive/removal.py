"""Deleting tracklets by age and by archive size, and returning their space to the file system."""

import os
import shutil
import sqlite3
import subprocess
import sys
import time

from crosscam.archive.database import Archive
from crosscam.archive.disk import borrow_reserve, get_min_free_bytes, get_reserve_size, is_disk_full

_TIMESTAMPED_TABLES = ("erased_paths", "merges", "origins", "recordings", "tombstones")
_MAX_BATCH_ROWS, _ROW_BYTES_ESTIMATE = 200, 80_000
"""Deleting a row overwrites its pages, so a batch needs that much space in the write-ahead log."""
_DEFAULT_LIMIT_FRACTION = 0.8
_VACUUM_PROGRAM = """
import sqlite3, sys
try:
    sqlite3.connect(sys.argv[1], 30).executescript("PRAGMA secure_delete = ON; PRAGMA auto_vacuum = 2; VACUUM")
except sqlite3.Error as error:
    print(error)
    sys.exit(error.sqlite_errorcode & 255)
"""


def delete_expired_rows(archive: Archive, before: float) -> int:
    """Delete the rows stored before the time `before`, and return the number of deleted tracklets."""
    # Ids increase with storage time, so only the lowest need to be read.
    expired_query = "SELECT id FROM (SELECT id, stored FROM sightings ORDER BY id LIMIT ?) WHERE stored < ?"
    tables = [
        table
        for table in _TIMESTAMPED_TABLES
        if archive.fetch_value(f"SELECT 1 FROM {table} WHERE stored < ?1 LIMIT 1", before)
    ]
    if not tables and not archive.fetch_value(expired_query, _MAX_BATCH_ROWS, before):
        return 0
    deleted_count = 0
    with borrow_reserve(archive.directory):
        while rows := archive.execute(expired_query, _MAX_BATCH_ROWS, before).fetchall():
            deleted_count += _delete_batch(archive, rows)
        with archive.write_transaction():
            for table in tables:
                archive.execute(f"DELETE FROM {table} WHERE stored < ?", before)
        _truncate_log(archive)
    return deleted_count


def get_used_bytes(archive: Archive) -> int:
    return archive.fetch_value(
        """SELECT (page_count - freelist_count) * page_size
        FROM pragma_page_count, pragma_freelist_count, pragma_page_size"""
    )


def get_size_limit(archive: Archive, max_gigabytes: float | None) -> int:
    """Return the size limit in bytes: `max_gigabytes`, or by default 80% of the most space ever available.

    The default never decreases, so another program that fills the disk cannot cause the archive's deletion. It is
    at least the archive's size when it was first computed.
    """
    if max_gigabytes is not None:
        return round(1e9 * max_gigabytes)
    disk, used_bytes = shutil.disk_usage(archive.directory), get_used_bytes(archive)
    stored_limit = archive.get_metadata("size limit")
    if not disk.total:
        return sys.maxsize
    limit = max(round(_DEFAULT_LIMIT_FRACTION * (used_bytes + disk.free)), stored_limit or used_bytes)
    if limit > 1.01 * (stored_limit or 0):
        archive.set_metadata("size limit", limit)
    return min(limit, disk.total)


def evict_oldest(archive: Archive, limit_bytes: int) -> int:
    """Delete the oldest tracklets until the archive fits in `limit_bytes`, and return their number."""
    deleted_count = 0
    while (excess_bytes := get_used_bytes(archive) - limit_bytes) > 0:
        row_count = min(1 + excess_bytes // _ROW_BYTES_ESTIMATE, _MAX_BATCH_ROWS)
        if not (rows := archive.execute("SELECT id FROM sightings ORDER BY id LIMIT ?", row_count).fetchall()):
            break
        with borrow_reserve(archive.directory):
            deleted_count += _delete_batch(archive, rows)
    return deleted_count


def release_free_pages(archive: Archive) -> None:
    """Return unused pages to the file system, in small batches, while the disk is full."""
    page_count = max(get_reserve_size(archive.directory) // 8 // archive.fetch_value("PRAGMA page_size"), 1)
    can_shrink = archive.fetch_value("PRAGMA auto_vacuum")
    while can_shrink and is_disk_full(archive.directory) and archive.fetch_value("PRAGMA freelist_count"):
        with borrow_reserve(archive.directory):
            archive.connection.executescript(f"PRAGMA incremental_vacuum({page_count})")
            _truncate_log(archive)


def vacuum_archive(archive: Archive) -> bool:
    """Rewrite the file with VACUUM. Return False if the disk has too little free space.

    Deleted rows are overwritten, but a page can keep part of a row that SQLite once moved. VACUUM's temporary copy
    must stay in the data directory. SQLite has only a process-wide setting for that, so it runs in a child process.
    """
    directory = archive.directory.absolute()
    _truncate_log(archive)
    if shutil.disk_usage(directory).free < 2 * get_used_bytes(archive) + get_min_free_bytes(directory):
        return False
    erasure_count = archive.get_metadata("erasures")
    command = [sys.executable, "-I", "-S", "-c", _VACUUM_PROGRAM, str(archive.path.absolute())]
    result = subprocess.run(
        command,
        env=os.environ | {"SQLITE_TMPDIR": str(directory)},
        capture_output=True,
        text=True,
        start_new_session=True,
    )
    if result.returncode not in (0, sqlite3.SQLITE_FULL):
        raise sqlite3.OperationalError(f"VACUUM failed: {(result.stdout or result.stderr).strip()}")
    while not _truncate_log(archive):  # a search is still reading
        time.sleep(0.05)
    if not result.returncode and archive.get_metadata("erasures") == erasure_count:
        archive.set_metadata("needs rewrite", None)
    return not result.returncode


def _delete_batch(archive: Archive, rows: list[tuple[int]]) -> int:
    """Delete as many of the tracklets in `rows` as the reserve has space for, and return their number."""
    batch = rows[: max(get_reserve_size(archive.directory) // _ROW_BYTES_ESTIMATE, 1)]
    if is_disk_full(archive.directory):
        _truncate_log(archive)
    with archive.write_transaction():
        archive.connection.executemany("DELETE FROM sightings WHERE id = ?", batch)
    return len(batch)


def _truncate_log(archive: Archive) -> bool:
    """Checkpoint and truncate the write-ahead log. Return False if a reader prevented it."""
    return not archive.fetch_value("PRAGMA wal_checkpoint(TRUNCATE)")
