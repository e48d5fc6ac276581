"""The recording that each tracklet came from, so that footage that is analysed twice is archived once."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from crosscam.archive.database import Archive
from crosscam.archive.indexed_files import FULLY_INDEXED
from crosscam.archive.paths import compute_path_overlaps, decode_path, encode_path
from crosscam.archive.people import get_merge_target
from crosscam.archive.writing import merge_identities
from crosscam.common.arrays import Floats
from crosscam.messages.digest import compute_digest
from crosscam.messages.types import TRACK_RANGE_SIZE

_IS_FROM_RECORDING = f"""origins.key = recordings.origin_key AND sightings.origin = origins.id
    AND sightings.camera = recordings.camera AND track BETWEEN first_track AND first_track + {TRACK_RANGE_SIZE - 1}"""


RunKey = tuple[str, int]
"""The origin key and first track number that identify one analysis: a `run`, or `index` on one file."""
PathReader = Callable[[str, int, float, float], Floats]
"""Maps a tracklet's camera, track, start time and end time to its path."""


class _TrackletRow(NamedTuple):
    id: int
    identity: int
    run: RunKey
    crop: tuple[int, str]
    """The frame and box of its best crop, which a second analysis with the same settings reproduces."""


def register_recordings(archive: Archive, recording_keys: Mapping[str, str], first_track: int, now: float) -> None:
    """Store each camera's recording key before a run whose track numbers start at `first_track`."""
    with archive.write_transaction():
        archive.connection.executemany(
            "INSERT INTO recordings VALUES (NULL, ?, ?, ?, ?, 0, ?)",
            [(key, archive.get_metadata("redis"), camera, first_track, now) for camera, key in recording_keys.items()],
        )


def store_paths(archive: Archive, key: str, run: RunKey, read_path: PathReader) -> None:
    """Store the path of each tracklet that `run` archived from the recording `key`."""
    for row in _list_recording_tracklets(archive, key):
        if row.run == run:
            query = "SELECT camera, track, since, until FROM sightings WHERE id = ?"
            if len(path := read_path(*archive.execute(query, row.id).fetchone())):
                archive.execute("REPLACE INTO paths VALUES (?, ?)", row.id, encode_path(path))


def store_erased_paths(archive: Archive, identity: int, now: float) -> None:
    """Store the person's paths through recordings, without their identity, camera or capture times."""
    rows = archive.execute(
        f"""SELECT recordings.key, sightings.id
            FROM sightings JOIN crops USING (id) CROSS JOIN origins CROSS JOIN recordings
            WHERE identity = ?1 AND {_IS_FROM_RECORDING}
        UNION SELECT key, sightings.id FROM sightings JOIN crops USING (id) JOIN origins ON origins.id = origin
            WHERE identity = ?1 AND file NOT NULL""",
        identity,
    ).fetchall()
    for key, row_id in rows:
        path = encode_path(_read_path(archive, row_id))
        archive.execute("REPLACE INTO erased_paths VALUES (?, ?, ?)", compute_digest(key), path, now)


def finalise_run(
    archive: Archive,
    first_track: int,
    is_complete: bool,
    now: float,
    allocate_identity: Callable[[], int],
    read_path: PathReader | None = None,
) -> set[int]:
    """Keep one analysis of each recording of the run. Return the identities that must be erased again."""
    run, is_from_run = (archive.get_metadata("redis"), first_track), "origin_key = ? AND first_track = ?"
    with archive.write_transaction():
        archive.execute(
            f"UPDATE recordings SET is_complete = ?, stored = ? WHERE {is_from_run}", is_complete, now, *run
        )
        keys = [key for (key,) in archive.execute(f"SELECT DISTINCT key FROM recordings WHERE {is_from_run}", *run)]
        if read_path:
            for key in keys:
                store_paths(archive, key, run, read_path)
        erased_rows = find_erased_tracklets(archive, keys, run)
        remove_duplicates(archive, keys, run, now)
        return isolate_tracklets(archive, erased_rows, allocate_identity)


def find_erased_tracklets(archive: Archive, keys: Sequence[str], run: RunKey) -> dict[int, set[int]]:
    """Return, by identity, the ids of the tracklets of `run` that show a person who was erased from these recordings.

    Call it before `remove_duplicates`: an earlier analysis has the paths of the people who were not erased.
    """
    matched_ids, retained_ids = set[int](), set[int]()
    erased_paths = {key: _read_erased_paths(archive, key) for key in keys}
    if not any(erased_paths.values()):
        return {}
    frame_counts: dict[int, dict[int, float]] = defaultdict(dict)
    for key in keys:
        rows = _list_recording_tracklets(archive, key)
        paths = {row.id: _read_path(archive, row.id) for row in rows if row.run == run}
        # An incomplete analysis may have been killed before its erasures were repeated.
        earlier_runs = {analysis[:2] for analysis in _list_analyses(archive, key) if analysis[2]} - {run}
        retained = compute_path_overlaps(
            [_read_path(archive, row.id) for row in rows if row.run in earlier_runs], paths
        )
        erased = compute_path_overlaps(erased_paths[key], paths)
        matched_ids |= {row_id for row_id, overlap in erased.items() if overlap > retained.get(row_id, 0)}
        retained_ids |= retained.keys() - matched_ids
        for row in rows:
            if row.run == run:
                frame_counts[row.identity][row.id] = 1 + float(np.ptp(paths[row.id][:, 0]))
    erased_rows = {}
    for identity, counts in frame_counts.items():
        if row_ids := matched_ids & counts.keys():
            # Other settings can find the person where the erased analysis missed them.
            is_majority = 2 * sum(counts[row_id] for row_id in row_ids) >= sum(counts.values())
            erased_rows[identity] = counts.keys() - retained_ids if is_majority else row_ids
    return erased_rows


def isolate_tracklets(
    archive: Archive, row_ids_by_identity: Mapping[int, set[int]], allocate_identity: Callable[[], int]
) -> set[int]:
    """Return identities that have only the given tracklets. Those that share an identity with others get a new one."""
    identities = set()
    for identity, row_ids in row_ids_by_identity.items():
        all_ids = {row_id for (row_id,) in archive.execute("SELECT id FROM sightings WHERE identity = ?", identity)}
        if get_merge_target(archive, identity) or all_ids - row_ids:
            identity = allocate_identity()
            _set_identities(archive, ((identity, row_id) for row_id in row_ids))
        identities.add(identity)
    return identities


def remove_duplicates(archive: Archive, keys: Iterable[str], preferred_run: RunKey | None, now: float) -> None:
    """Keep one analysis of each recording: a complete one if any, with ties going to `preferred_run`."""
    pairs: list[tuple[_TrackletRow, _TrackletRow]] = []
    for key in keys:
        analyses = _list_analyses(archive, key)
        if len({analysis[:2] for analysis in analyses}) < 2:
            continue
        kept_run = max(analyses, key=lambda analysis: (analysis[2], analysis[:2] == preferred_run))[:2]
        rows = _list_recording_tracklets(archive, key)
        kept_rows = {row.crop: row for row in rows if row.run == kept_run}
        duplicates = [row for row in rows if row.run != kept_run]
        pairs += [(min(row, kept), max(row, kept)) for row in duplicates if (kept := kept_rows.get(row.crop))]
        archive.connection.executemany("DELETE FROM sightings WHERE id = ?", [(row.id,) for row in duplicates])
        archive.execute("DELETE FROM recordings WHERE key = ? AND (origin_key, first_track) != (?, ?)", key, *kept_run)
        archive.execute("DELETE FROM origins WHERE key = ?1 AND key != ?2", key, kept_run[0])
        archive.increment_counter("erasures")  # makes search indexes reload
    _restore_identities(archive, pairs, now)


def _restore_identities(archive: Archive, pairs: list[tuple[_TrackletRow, _TrackletRow]], now: float) -> None:
    """Restore earlier identities, so that watches and corrections stay valid. `pairs` are (older, newer) rows.

    For each earlier run, a new identity is merged with the most common earlier identity of its tracklets. A tracklet
    with a different earlier identity keeps that one.
    """
    votes: dict[tuple[int, RunKey], Counter[int]] = defaultdict(Counter)
    for older, newer in pairs:
        votes[newer.identity, older.run][older.identity] += 1
    majorities = {group: counter.most_common(1)[0][0] for group, counter in votes.items()}
    _set_identities(archive, ((older.identity, newer.id) for older, newer in pairs))
    for (identity, _), earlier_identity in majorities.items():
        target, previous = sorted(
            get_merge_target(archive, source) or source for source in (identity, earlier_identity)
        )
        if target != previous:
            merge_identities(archive, previous, target, now)


def _set_identities(archive: Archive, identities_and_row_ids: Iterable[tuple[int, int]]) -> None:
    archive.connection.executemany("UPDATE sightings SET identity = ? WHERE id = ?", identities_and_row_ids)


def _list_analyses(archive: Archive, key: str) -> list[tuple[str, int, bool]]:
    """Return the `RunKey` fields of each analysis of the recording, and whether it is complete."""
    return archive.execute(
        """SELECT origin_key, first_track, is_complete FROM recordings WHERE key = ?1
        UNION ALL SELECT key, 0, reached IS ?2 FROM origins WHERE key = ?1""",
        key,
        FULLY_INDEXED,
    ).fetchall()


def _read_path(archive: Archive, row_id: int) -> Floats:
    """Return the tracklet's path. That of a killed run, or of format version 1, has only the box of its best crop."""
    query = "SELECT frame, box, path FROM crops LEFT JOIN paths USING (id) WHERE id = ?"
    frame, box_json, content = archive.execute(query, row_id).fetchone()
    return decode_path(content) if content else np.array([[frame, *json.loads(box_json)]], float)


def _read_erased_paths(archive: Archive, key: str) -> list[Floats]:
    rows = archive.execute("SELECT path FROM erased_paths WHERE digest = ?", compute_digest(key))
    return [decode_path(content) for (content,) in rows]


def _list_recording_tracklets(archive: Archive, key: str) -> list[_TrackletRow]:
    rows = archive.execute(
        f"""SELECT sightings.id, identity, origin_key, first_track, frame, box
            FROM recordings CROSS JOIN origins CROSS JOIN sightings CROSS JOIN crops
            WHERE recordings.key = ?1 AND {_IS_FROM_RECORDING} AND crops.id = sightings.id
        UNION ALL SELECT sightings.id, identity, key, 0, frame, box
            FROM origins JOIN sightings ON origins.id = origin JOIN crops ON crops.id = sightings.id WHERE key = ?1""",
        key,
    )
    return [
        _TrackletRow(tracklet_id, identity, (origin_key, first_track), (frame, box))
        for tracklet_id, identity, origin_key, first_track, frame, box in rows
    ]
