"""The msgpack message types. docs/messages.md documents the public ones.

Field names, and the field order of named tuples, are part of the stored format. In them, `sightings` means tracklets.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

from pydantic import Field

from crosscam.common.arrays import Floats

Box = tuple[float, float, float, float]
"""Left, top, right and bottom, in full-resolution frame pixels."""
SafeInteger = Annotated[int, Field(ge=0, le=2**53)]
"""An integer that both SQLite and a JSON parser's float64 represent exactly."""
MAX_CONTEXT_BOX_AGE_SECONDS = 3
"""A person may be visible but undetected for this long before their first box and after their last."""
MAX_FRAME_HEIGHTS = 100
_Length = Annotated[float, Field(ge=-MAX_FRAME_HEIGHTS, le=MAX_FRAME_HEIGHTS)]
TRACK_RANGE_SIZE = 10**9
"""Each ingest process takes its track numbers from an exclusive range of this size."""


def convert_xyxy_to_xywh(box: Sequence[float]) -> Box:
    """Convert corner coordinates to left, top, width and height, the format of all user-facing boxes."""
    left, top, right, bottom = box
    return left, top, round(right - left, 1), round(bottom - top, 1)


class TrackletKey(NamedTuple):
    camera: str
    track: SafeInteger
    since: float

    def __str__(self) -> str:
        return f"{self.camera}/{self.track}/{float(self.since)!r}"


class ContextBox(NamedTuple):
    """The position of a tracked person in a context frame."""

    track: SafeInteger
    box: Box
    """In fractions of the frame's width and height."""
    age_seconds: float = 0.0
    """The time between the box and the frame. It is positive for a track that was not detected in this frame."""


class TrajectoryPoint(NamedTuple):
    """The position of a person's feet. Lengths are in frame heights, from the frame's top left corner."""

    time: float
    x: _Length
    y: _Length
    height: Annotated[float, Field(ge=1e-4, le=MAX_FRAME_HEIGHTS)]
    """Of the person."""
    velocity_x: _Length
    """Per second."""
    velocity_y: _Length
    foot_error: Annotated[float, Field(ge=0.01, le=1)]
    """The standard deviation of `y`, in the person's heights. It is larger where the feet are hidden or cut off."""


@dataclass(frozen=True, eq=False)
class Observation:
    """One sampled crop of a track, with its embedding."""

    WIRE_FIELDS: ClassVar[tuple[str, ...]] = (
        "camera", "track", "frame", "time", "since", "box", "quality", "beside", "embedder", "embedding", "view",
        "patches", "crop_jpeg", "context_jpeg", "context_boxes", "point",
    )  # fmt: skip
    OMITTED_IF_NONE: ClassVar[tuple[str, ...]] = ("point",)

    camera: str
    track: SafeInteger
    frame: SafeInteger
    time: float
    since: float
    """The start time of its tracklet: the start of the track, or the end of the track's last crossing."""
    box: Box
    quality: float
    beside: tuple[int, ...]
    """Other tracks in the same frame."""
    embedder: str
    embedding: Floats
    view: tuple[float, float, float]
    patches: Floats | None = None
    """Shape (patch count, dimension), from the feature map of `embedder`."""
    crop_jpeg: bytes = b""
    context_jpeg: bytes | None = None
    context_boxes: tuple[ContextBox, ...] | None = None
    """All tracks in the context frame, including this one. None if they are unknown."""
    point: TrajectoryPoint | None = None

    @property
    def id(self) -> str:
        return f"{self.camera}/{self.track}/{self.frame}"

    @property
    def key(self) -> TrackletKey:
        return TrackletKey(self.camera, self.track, self.since)


@dataclass(frozen=True)
class TrackUpdate:
    """The time of a tracklet's latest tracked box, if that is later than its latest crop."""

    WIRE_FIELDS: ClassVar[tuple[str, ...]] = ("camera", "track", "since", "time")

    camera: str
    track: SafeInteger
    since: float
    time: float

    @property
    def key(self) -> TrackletKey:
        return TrackletKey(self.camera, self.track, self.since)


@dataclass(frozen=True)
class TrajectoryBatch:
    """One camera's trajectory points since its previous batch, each with its track. The matcher stores none of them."""

    WIRE_FIELDS: ClassVar[tuple[str, ...]] = ("camera", "time", "points")

    camera: str
    time: float
    points: tuple[tuple[SafeInteger, TrajectoryPoint], ...]


@dataclass(frozen=True)
class Presence:
    """A report that a track is in the camera or zone of an `enters` or `stays` rule."""

    WIRE_FIELDS: ClassVar[tuple[str, ...]] = ("rule", "camera", "track", "time", "box", "score", "crop_jpeg")

    rule: str
    camera: str
    track: SafeInteger
    time: float
    box: Box
    score: float
    crop_jpeg: bytes


@dataclass(frozen=True)
class Preview:
    WIRE_FIELDS: ClassVar[tuple[str, ...]] = ("camera", "time", "size", "tracks", "jpeg")

    camera: str
    time: float
    size: tuple[int, int]
    """The height and width of the full-resolution frame. `jpeg` may be smaller."""
    tracks: list[tuple[int, Box]]
    jpeg: bytes


class MergeGuard(NamedTuple):
    """A precondition of a `forget` command: no unexpected identity has been merged into the one to erase."""

    expected_identities: tuple[int, ...]
    """The merged identities that the operator has reviewed."""
    event_sequence: int
    """The sender has checked the events up to this sequence number. The matcher checks the later ones."""


@dataclass(frozen=True)
class Command:
    """An operator's correction. `merge` requires `other`; `split` requires the `sightings` to take from `identity`."""

    WIRE_FIELDS: ClassVar[tuple[str, ...]] = ("id", "kind", "identity", "other", "sightings", "until", "merge_guard")
    OMITTED_IF_NONE: ClassVar[tuple[str, ...]] = ("merge_guard",)

    id: str
    kind: Literal["merge", "split", "forget"]
    identity: SafeInteger
    other: SafeInteger | None = None
    sightings: tuple[TrackletKey, ...] = ()
    until: float | None = None
    """For `split`: the start time of the track's next tracklet, if there is one."""
    merge_guard: MergeGuard | None = None


@dataclass(frozen=True)
class Event:
    """A decision of the matcher.

    `appearance` assigns an identity to a new track, and `link` follows if that identity already existed.
    `merge` moves all tracklets of `previous` to `identity`. `split` moves one track's boxes, from `since` up to
    `until`, from `previous` to `identity`. `forget` reports that `identity` has been erased.
    """

    FORMAT_VERSION: ClassVar[int] = 1
    """Subscribers decode events, so their version changes only when their own fields do."""

    WIRE_FIELDS: ClassVar[tuple[str, ...]] = (
        "id", "kind", "time", "identity", "previous", "camera", "track", "since", "until", "confidence", "by_hand",
    )  # fmt: skip

    id: str
    kind: Literal["appearance", "link", "merge", "split", "forget"]
    time: float
    """The capture time that the matcher had reached when it decided."""
    identity: SafeInteger
    previous: int | None = None
    camera: str | None = None
    track: int | None = None
    since: float | None = None
    until: float | None = None
    """None means the end of the track."""
    confidence: float | None = None
    """The probability that these boxes and the others of `identity` show one person. None if it has no others."""
    by_hand: bool = False
    """Whether an operator's command caused the event."""


@dataclass(frozen=True)
class Erasure:
    """A `forget` command that the matcher has applied and the archiver has not yet completed."""

    WIRE_FIELDS: ClassVar[tuple[str, ...]] = ("id", "identity", "sightings", "event", "counts")

    id: str
    identity: SafeInteger
    sightings: tuple[TrackletKey, ...] = ()
    """The tracklets that were in the gallery."""
    event: Event | None = None
    """Published unless the archiver refuses the erasure."""
    counts: dict[str, int] | None = None
    """The number of erased items of each kind. Once it is set, the erasure can no longer be refused."""


@dataclass(frozen=True, eq=False)
class Exemplar:
    """A tracklet's highest-quality crop, which is shown to users and compared by the patch model."""

    WIRE_FIELDS: ClassVar[tuple[str, ...]] = ("quality", "embedding", "patches", "time", "frame", "box", "crop_jpeg")

    quality: float
    embedding: Floats
    patches: Floats | None
    time: float
    frame: SafeInteger
    box: Box
    crop_jpeg: bytes


@dataclass(frozen=True, eq=False)
class TrackletRecord:
    """The stored form of a tracklet. `total` and `exemplar` are None if they have not changed."""

    WIRE_FIELDS: ClassVar[tuple[str, ...]] = (
        "key", "until", "cropped", "identity", "pinned", "weight", "total", "exemplar",
    )  # fmt: skip

    key: TrackletKey
    until: float
    cropped: float
    identity: SafeInteger
    pinned: bool
    weight: float
    total: Floats | None
    exemplar: Exemplar | None


class ContextRecord(NamedTuple):
    """A track's context frame, for the archive."""

    key: TrackletKey
    jpeg: bytes
    time: float | None = None
    boxes: tuple[ContextBox, ...] | None = None
    erased_tracks: tuple[int, ...] = ()
    """The tracks among `boxes` that must be masked before the frame is stored."""

    @classmethod
    def from_observation(cls, observation: Observation) -> "ContextRecord":
        assert observation.context_jpeg
        return cls(observation.key, observation.context_jpeg, observation.time, observation.context_boxes)


@dataclass(frozen=True, eq=False)
class JournalEntry:
    """The changes of one matcher commit, for the archiver."""

    WIRE_FIELDS: ClassVar[tuple[str, ...]] = ("embedder", "sightings", "contexts", "events", "replies", "track_updates")

    embedder: str
    sightings: list[TrackletRecord]
    contexts: list[ContextRecord]
    events: list[Event]
    replies: dict[str, int]
    """The resulting identity of each `merge` or `split` command, by command id."""
    track_updates: tuple[TrackUpdate, ...] = ()


@dataclass(frozen=True, eq=False)
class Watch:
    """A watchlist entry. `added` and `expires` are site times."""

    WIRE_FIELDS: ClassVar[tuple[str, ...]] = (
        "id", "label", "added", "expires", "identity", "embedder", "embedding", "crops",
    )  # fmt: skip

    id: str
    label: str
    added: float
    expires: float
    identity: int | None
    embedder: str
    embedding: Floats
    """The mean embedding of `crops`."""
    crops: list[bytes]

    def to_summary(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("id", "label", "identity", "added", "expires")}
