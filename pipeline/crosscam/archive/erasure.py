"""Finding and erasing a person in the archive."""

from dataclasses import dataclass

from crosscam.archive.contexts import mask_identity
from crosscam.archive.database import Archive
from crosscam.archive.recordings import store_erased_paths
from crosscam.messages.digest import compute_digest
from crosscam.messages.types import TrackletKey


@dataclass(frozen=True)
class ArchivedPerson:
    merged_identities: set[int]
    """The identities that were merged into the person's."""
    tracklet_keys: set[TrackletKey]
    open_tracks: set[tuple[str, int]]
    """The camera and track of each tracklet that is the last on its track."""


def find_person(archive: Archive, identity: int) -> ArchivedPerson:
    merges = archive.execute("SELECT previous FROM merges WHERE identity = ?", identity)
    rows = archive.execute(
        """SELECT camera, track, since, since = (SELECT max(since) FROM sightings AS other
            WHERE (other.origin, other.camera, other.track) = (own.origin, own.camera, own.track))
        FROM sightings AS own WHERE identity = ?""",
        identity,
    ).fetchall()
    return ArchivedPerson(
        {previous for (previous,) in merges},
        {TrackletKey(camera, track, since) for camera, track, since, _ in rows},
        {(camera, track) for camera, track, _, is_last in rows if is_last},
    )


def has_tracklet(archive: Archive, origin_key: str, key: TrackletKey) -> bool:
    query = "SELECT 1 FROM origins JOIN sightings ON origins.id = origin WHERE (key, camera, track, since) = (?,?,?,?)"
    return bool(archive.fetch_value(query, origin_key, *key))


def is_identity_erased(archive: Archive, identity: int) -> bool:
    return bool(archive.fetch_value("SELECT 1 FROM tombstones WHERE digest = ?", compute_digest(identity)))


def erase_person(archive: Archive, identity: int, now: float) -> None:
    """Delete the person's rows, write tombstones, and mask the person in other context frames. It is idempotent."""
    with archive.write_transaction():
        mask_identity(archive, identity)
        store_erased_paths(archive, identity, now)
        merged_identities = find_person(archive, identity).merged_identities
        digests = map(compute_digest, (identity, *merged_identities))
        archive.connection.executemany("REPLACE INTO tombstones VALUES (?, ?)", [(digest, now) for digest in digests])
        origins = archive.execute("DELETE FROM sightings WHERE identity = ? RETURNING origin", identity).fetchall()
        # The path of a file that showed only this person may contain their name.
        archive.connection.executemany(
            """UPDATE origins SET file = '' WHERE id = ?1 AND file NOT NULL
            AND NOT EXISTS (SELECT 1 FROM sightings WHERE origin = ?1)""",
            set(origins),
        )
        archive.execute("DELETE FROM merges WHERE identity = ?", identity)
        highest_identity = max(identity, *merged_identities, archive.get_metadata("highest erased identity") or 0)
        archive.set_metadata("highest erased identity", highest_identity)
        archive.set_metadata("needs rewrite", 1)
        archive.increment_counter("erasures")
