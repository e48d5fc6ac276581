"""Reading people and their appearances from the archive."""

import itertools
import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from operator import attrgetter
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from crosscam.archive.database import Archive
from crosscam.archive.schema import CONTEXT_TABLES
from crosscam.archive.vectors import decode_patches, decode_vectors
from crosscam.common.arrays import Floats
from crosscam.errors import CrosscamError, NotFoundError
from crosscam.linking.confirmation import is_confirmed
from crosscam.messages.types import TrackletKey, convert_xyxy_to_xywh

if TYPE_CHECKING:
    from crosscam.reranking.dpml.model import PatchModel

_IS_SAME_APPEARANCE = (
    "(origin, camera, track, identity) = (SELECT origin, camera, track, identity FROM sightings WHERE id = ?)"
)
_MAX_FEATURE_TRACKLETS = 8


@dataclass(frozen=True)
class ArchivedAppearance:
    """The tracklets of one track that have one identity. `id`, `time`, `frame` and `box` are of the best crop."""

    id: int
    identity: int
    camera: str
    since: float
    until: float
    time: float
    frame: int
    box: tuple[float, float, float, float]
    """Left, top, width and height, in frame pixels."""
    file: str | None
    """The path of the indexed file, or None if the appearance is from `crosscam run`."""

    def to_dict(self) -> dict[str, object]:
        return {
            "id": self.id,
            "identity": self.identity,
            "camera": self.camera,
            "since": self.since,
            "until": self.until,
            "time": self.time,
            "frame": self.frame,
            "box": self.box,
            "file": self.file,
        }


@dataclass(frozen=True)
class PersonSummary:
    identity: int
    first_seen: float
    last_seen: float
    cameras: list[str]
    appearances: int
    portrait: int
    """The id of the appearance whose crop represents the person."""

    def to_dict(self) -> dict[str, object]:
        return {
            "identity": self.identity,
            "first_seen": self.first_seen,
            "last_seen": self.last_seen,
            "cameras": self.cameras,
            "appearances": self.appearances,
            "portrait": self.portrait,
        }


class AppearanceTracklets(NamedTuple):
    identity: int
    keys: list[TrackletKey]
    next_start: float | None
    """The start time of the next tracklet on the same track, if there is one."""


class PersonFeatures(NamedTuple):
    embedding: Floats
    patches: Floats | None
    crop_jpegs: list[bytes]


class _TrackletRow(NamedTuple):
    origin_id: int
    camera: str
    track: int
    identity: int
    id: int
    since: float
    until: float
    time: float
    frame: int
    box_json: str
    quality: float
    file: str | None


def is_archive_empty(archive: Archive) -> bool:
    return not archive.fetch_value("SELECT 1 FROM sightings LIMIT 1")


def has_camera(archive: Archive, camera: str) -> bool:
    return bool(archive.fetch_value("SELECT 1 FROM sightings WHERE camera = ? LIMIT 1", camera))


def has_identity(archive: Archive, identity: int) -> bool:
    """Return whether a tracklet has exactly this identity. Merges are not followed."""
    return bool(archive.fetch_value("SELECT 1 FROM sightings WHERE identity = ? LIMIT 1", identity))


def get_merge_target(archive: Archive, identity: int) -> int | None:
    """Return the identity that `identity` was merged into, or None."""
    return archive.fetch_value("SELECT identity FROM merges WHERE previous = ?", identity)


def resolve_identity(archive: Archive, identity: int) -> int:
    """Return the person's current identity after merges. Raise NotFoundError if it has no tracklets."""
    identity = get_merge_target(archive, identity) or identity
    if not has_identity(archive, identity):
        raise NotFoundError(f"the archive has no person {identity}")
    return identity


def list_appearances(archive: Archive, identity: int) -> list[ArchivedAppearance]:
    return sorted(_select_appearances(archive, "identity = ?", identity), key=attrgetter("since"))


def find_appearance(archive: Archive, tracklet_id: int) -> ArchivedAppearance | None:
    return next(iter(_select_appearances(archive, _IS_SAME_APPEARANCE, tracklet_id)), None)


def list_appearance_tracklets(archive: Archive, appearance_id: int) -> AppearanceTracklets:
    rows = archive.execute(
        f"SELECT identity, origin, camera, track, since FROM sightings WHERE {_IS_SAME_APPEARANCE} ORDER BY since",
        appearance_id,
    ).fetchall()
    if not rows:
        raise NotFoundError(f"the archive has no appearance {appearance_id}")
    identity, origin_id, *last_key = rows[-1]
    query = "SELECT min(since) FROM sightings WHERE origin = ? AND camera = ? AND track = ? AND since > ?"
    next_start = archive.fetch_value(query, origin_id, *last_key)
    return AppearanceTracklets(identity, [TrackletKey(*key) for _, _, *key in rows], next_start)


def list_recent_people(archive: Archive, limit: int, offset: int = 0, camera: str | None = None) -> list[PersonSummary]:
    """Return the confirmed people in order of their latest update, newest first."""
    cursor = archive.execute(
        "SELECT identity FROM sightings INDEXED BY by_revision WHERE ?1 IS NULL OR camera = ?1 ORDER BY revision DESC",
        camera,
    )
    with closing(cursor):
        identities = list(itertools.islice(_iterate_confirmed_identities(archive, cursor), offset, offset + limit))
    return list(filter(None, (_summarise_person(archive, identity) for identity in identities)))


def find_track_identity(archive: Archive, camera: str, track: int) -> int | None:
    """Return the identity of the track's latest tracklet from the current Redis, or None."""
    return archive.fetch_value(
        """SELECT identity FROM sightings
        WHERE origin = (SELECT id FROM origins WHERE key = (SELECT value FROM meta WHERE key = 'redis'))
        AND camera = ? AND track = ? ORDER BY since DESC LIMIT 1""",
        camera,
        track,
    )


def read_crop_jpeg(archive: Archive, appearance_id: int) -> bytes | None:
    return archive.fetch_value("SELECT jpeg FROM crops WHERE id = ?", appearance_id)


def read_person_crops(archive: Archive, identity: int) -> dict[int, bytes]:
    """Return the person's JPEG crops by tracklet id."""
    return dict(archive.execute("SELECT id, jpeg FROM sightings JOIN crops USING (id) WHERE identity = ?", identity))


def read_context_jpeg(archive: Archive, appearance_id: int) -> bytes | None:
    queries = (
        f"SELECT jpeg FROM {table} JOIN sightings USING (id) WHERE {_IS_SAME_APPEARANCE}" for table in CONTEXT_TABLES
    )
    return next(filter(None, (archive.fetch_value(query, appearance_id) for query in queries)), None)


def read_person_features(archive: Archive, identity: int, embedder: str, model: "PatchModel | None") -> PersonFeatures:
    """Return the mean embedding and the crops of the tracklets of highest weight, and the patches of the first."""
    rows = archive.execute(
        """SELECT weight, embedding, patches, jpeg FROM sightings JOIN vectors USING (id) JOIN crops USING (id)
        WHERE identity = ? AND +embedder = ? ORDER BY weight DESC LIMIT ?""",
        identity,
        embedder,
        _MAX_FEATURE_TRACKLETS,
    ).fetchall()
    if not rows:
        raise CrosscamError(f"person {identity} has not been embedded with {embedder} yet")
    weights, embeddings, (patches, *_), crop_jpegs = zip(*rows, strict=True)
    mean_embedding = np.average(decode_vectors(embeddings, len(rows)), 0, weights).astype(np.float32)
    return PersonFeatures(mean_embedding, decode_patches(patches, model), list(crop_jpegs))


def _iterate_confirmed_identities(archive: Archive, rows: Iterable[tuple[int]]) -> Iterator[int]:
    """Yield each identity in `rows` once, unless it is a fragment."""
    query, checked = "SELECT total(until - since) FROM sightings WHERE identity = ?", set[int]()
    for (identity,) in rows:
        if identity not in checked and is_confirmed(archive.fetch_value(query, identity)):
            yield identity
        checked.add(identity)


def _summarise_person(archive: Archive, identity: int) -> PersonSummary | None:
    rows = archive.execute(
        """SELECT since, until, camera, track, weight, id FROM sightings JOIN vectors USING (id)
        WHERE identity = ? ORDER BY since""",
        identity,
    ).fetchall()
    if not rows:
        return None
    starts, ends, cameras, tracks, weights, tracklet_ids = zip(*rows, strict=True)
    return PersonSummary(
        identity=identity,
        first_seen=starts[0],
        last_seen=max(ends),
        cameras=list(dict.fromkeys(cameras)),
        appearances=len(set(zip(cameras, tracks, strict=True))),
        portrait=tracklet_ids[weights.index(max(weights))],
    )


def _select_appearances(archive: Archive, condition: str, parameter: int) -> list[ArchivedAppearance]:
    cursor = archive.execute(
        f"""SELECT origin, camera, track, identity, sightings.id, since, until, time, frame, box, quality, file
        FROM sightings JOIN crops USING (id) LEFT JOIN origins ON origins.id = origin WHERE {condition}""",
        parameter,
    )
    rows = sorted(map(_TrackletRow._make, cursor))
    groups = itertools.groupby(rows, attrgetter("origin_id", "camera", "track", "identity"))
    return [_build_appearance(list(group)) for _, group in groups]


def _build_appearance(rows: Sequence[_TrackletRow]) -> ArchivedAppearance:
    best = max(rows, key=attrgetter("quality"))
    return ArchivedAppearance(
        id=best.id,
        identity=best.identity,
        camera=best.camera,
        since=min(row.since for row in rows),
        until=max(row.until for row in rows),
        time=best.time,
        frame=best.frame,
        box=convert_xyxy_to_xywh(json.loads(best.box_json)),
        file=best.file,
    )
