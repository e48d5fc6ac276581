"""The matcher's state as one Redis hash, from which a successor resumes.

A tracklet has up to three hash fields, one for each `UpdateLevel`, so that a small update is a small write.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

from crosscam.alerts.visits import Visit
from crosscam.linking.tracklet import Tracklet, UpdateLevel
from crosscam.linking.transitions import CameraPair, Comparison
from crosscam.messages.codec import decode, encode_message
from crosscam.messages.types import TrackletKey, TrackletRecord
from crosscam.redis_store.keys import Keys
from crosscam.redis_store.lease import Commands


@dataclass(frozen=True)
class GalleryHeader:
    WIRE_FIELDS: ClassVar[tuple[str, ...]] = ("embedder", "followed")

    embedder: str
    followed: dict[str, int]
    """The stored form of `RuleEngine.merge_targets`."""


@dataclass(frozen=True)
class CameraPairState:
    WIRE_FIELDS: ClassVar[tuple[str, ...]] = ("pairs",)

    pairs: list[tuple[CameraPair, list[Comparison]]]


@dataclass
class StoredGallery:
    header: GalleryHeader | None = None
    comparisons: dict[CameraPair, list[Comparison]] = field(default_factory=dict)
    tracklets: list[Tracklet] = field(default_factory=list)
    visits: list[Visit] = field(default_factory=list)


def load_gallery(client: Any, keys: Keys) -> StoredGallery:
    gallery, records_by_key = StoredGallery(), defaultdict[bytes, dict[bytes, TrackletRecord]](dict)
    for name, content in dict(client.hscan_iter(keys.gallery, count=1000)).items():  # a scan may repeat a field
        prefix, _, key = name.partition(b":")
        if prefix == b"header":
            gallery.header = decode(content, GalleryHeader)
        elif prefix == b"learnt":
            gallery.comparisons = dict(decode(content, CameraPairState).pairs)
        elif prefix == b"visit":
            gallery.visits.append(decode(content, Visit))
        else:
            records_by_key[key][prefix] = decode(content, TrackletRecord)
    for _, records in sorted(records_by_key.items()):
        gallery.tracklets.append(Tracklet.from_records([records[level] for level in sorted(records)]))
    return gallery


def build_tracklet_update(keys: Keys, record: TrackletRecord, level: UpdateLevel) -> Commands:
    """Return the commands that store `record` at `level` and delete the lower-level records that it supersedes."""
    commands: Commands = [("HSET", keys.gallery, f"{int(level)}:{record.key}", encode_message(record))]
    if superseded_fields := [f"{lower_level}:{record.key}" for lower_level in range(level)]:
        commands.append(("HDEL", keys.gallery, *superseded_fields))
    return commands


def build_tracklet_deletion(keys: Keys, key: TrackletKey) -> Commands:
    return [("HDEL", keys.gallery, *(f"{int(level)}:{key}" for level in UpdateLevel))]


def build_visit_updates(keys: Keys, changes: Mapping[Visit, bool]) -> Commands:
    return [
        ("HSET", keys.gallery, f"visit:{visit.id}", encode_message(visit))
        if is_open
        else ("HDEL", keys.gallery, f"visit:{visit.id}")
        for visit, is_open in changes.items()
    ]


def build_header_update(keys: Keys, header: GalleryHeader) -> Commands:
    return [("HSET", keys.gallery, "header", encode_message(header))]


def build_camera_pair_update(keys: Keys, comparisons: Mapping[CameraPair, list[Comparison]]) -> Commands:
    return [("HSET", keys.gallery, "learnt", encode_message(CameraPairState(list(comparisons.items()))))]
