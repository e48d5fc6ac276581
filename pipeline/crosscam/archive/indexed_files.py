"""The progress and track numbers of the files that `crosscam index` adds."""

import math

from crosscam.archive.database import Archive
from crosscam.archive.schema import FIRST_INDEXED_TRACK, TRACKS_PER_FILE

FULLY_INDEXED = math.inf
"""The indexed seconds of a file that has been read to its end."""


def get_indexed_seconds(archive: Archive, file_key: str) -> float | None:
    """Return how many seconds of the file are archived, or None if there are none.

    A file that `crosscam run` has archived completely also counts as `FULLY_INDEXED`.
    """
    if archive.fetch_value("SELECT 1 FROM recordings WHERE key = ? AND is_complete", file_key):
        return FULLY_INDEXED
    return archive.fetch_value("SELECT reached FROM origins WHERE key = ?", file_key)


def set_indexed_seconds(archive: Archive, origin_id: int, indexed_seconds: float) -> None:
    archive.execute("UPDATE origins SET reached = ? WHERE id = ?", indexed_seconds, origin_id)


def allocate_track_offset(archive: Archive, file_key: str) -> int:
    """Return the offset of the file's track numbers: after those of an interrupted attempt, or in a new range."""
    query = "SELECT max(track) FROM sightings JOIN origins ON origins.id = origin WHERE key = ?"
    if highest_track := archive.fetch_value(query, file_key):
        return highest_track
    return FIRST_INDEXED_TRACK + TRACKS_PER_FILE * archive.increment_counter("indexed files")


def get_last_tracklet_id(archive: Archive) -> int:
    return archive.fetch_value("SELECT max(id) FROM sightings") or 0


def count_indexed_appearances(archive: Archive, after_tracklet_id: int) -> int:
    return archive.fetch_value(
        """SELECT count(*) FROM (
            SELECT DISTINCT origin, track, identity FROM sightings JOIN origins ON origins.id = origin
            WHERE sightings.id > ? AND file NOT NULL)""",
        after_tracklet_id,
    )
