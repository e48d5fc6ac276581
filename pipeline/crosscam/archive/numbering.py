"""The identity and track numbers that the archive uses, which a Redis counter must not allocate again."""

from collections.abc import Callable

from crosscam.archive.database import Archive
from crosscam.archive.schema import FIRST_INDEXED_TRACK


def get_highest_identity(archive: Archive) -> int:
    """Return the highest archived, merged or erased identity, or 0 if there is none."""
    highest_stored = archive.fetch_value(
        "SELECT max(n) FROM (SELECT max(identity) AS n FROM sightings UNION ALL SELECT max(previous) FROM merges)"
    )
    return max(highest_stored or 0, archive.get_metadata("highest erased identity") or 0)


def get_highest_ingest_track(archive: Archive) -> int | None:
    """Return the highest track number from an ingest worker. Tracks of indexed files are excluded."""
    return archive.fetch_value("SELECT max(track) FROM sightings WHERE track < ?", FIRST_INDEXED_TRACK)


def adopt_redis_origin(
    archive: Archive, origin_key: str, highest_identity: int, reserve_identities: Callable[[int], range]
) -> None:
    """Make the Redis `origin_key` the archive's source, and move its identity counter past `highest_identity`.

    Archived people whose identities that Redis has already allocated are renumbered. `reserve_identities` takes a
    count of identities from its counter.
    """
    is_conflicting = "identity <= ? AND origin IS NOT (SELECT id FROM origins WHERE key = ?)"
    with archive.write_transaction():
        last_allocated = reserve_identities(highest_identity).start - 1
        query = f"SELECT max(identity) FROM sightings WHERE {is_conflicting}"
        if highest_conflicting := archive.fetch_value(query, last_allocated, origin_key):
            offset = reserve_identities(highest_conflicting).start - 1
            statement = f"UPDATE sightings SET identity = identity + ? WHERE {is_conflicting}"
            archive.execute(statement, offset, last_allocated, origin_key)
        archive.execute("DELETE FROM merges WHERE min(previous, identity) <= ?", last_allocated)
        archive.set_metadata("redis", origin_key)
        archive.set_metadata("journal", 0)
