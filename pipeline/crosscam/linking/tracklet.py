"""A tracklet: the part of one track between two crossings, which is taken to show one person."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Self

import numpy as np

from crosscam.common.arrays import Floats
from crosscam.linking.embedding_sum import EmbeddingSum
from crosscam.linking.topology import TrackInterval
from crosscam.linking.trajectories import EMPTY_TRAJECTORY
from crosscam.linking.zones import Endpoints, find_zone
from crosscam.messages.types import Exemplar, Observation, TrackletKey, TrackletRecord


class UpdateLevel(IntEnum):
    """How much of a tracklet has changed. Each level includes the lower ones."""

    STATE = 0
    APPEARANCE = 1
    EXEMPLAR = 2


@dataclass(eq=False, slots=True)
class Tracklet:
    interval: TrackInterval
    identity: int
    embedding_sum: EmbeddingSum
    exemplar: Exemplar
    last_crop_time: float
    pinned: bool = False
    """Whether an operator has set its identity."""
    is_anchored: bool = False
    """Whether geometry has confirmed its identity."""
    points: Floats = field(default_factory=lambda: EMPTY_TRAJECTORY, repr=False)
    """Its recent trajectory. The array is replaced and never changed, so a snapshot can share it."""
    endpoints: Endpoints = field(default_factory=Endpoints)
    """They outlast the trajectory."""
    next_tracklet: "Tracklet | None" = field(default=None, repr=False)
    """On the same track."""
    key: TrackletKey = field(init=False)

    def __post_init__(self) -> None:
        self.key = TrackletKey(*self.interval[:3])

    @classmethod
    def from_observation(cls, crop: Observation, identity: int) -> Self:
        return cls(
            TrackInterval(crop.camera, crop.track, crop.since, crop.time),
            identity,
            EmbeddingSum(crop.quality * crop.embedding, crop.quality),
            Exemplar(crop.quality, crop.embedding, crop.patches, crop.time, crop.frame, crop.box, crop.crop_jpeg),
            crop.time,
            points=np.array([crop.point]) if crop.point else EMPTY_TRAJECTORY,
            endpoints=Endpoints(*[find_zone((crop.point.x, crop.point.y))] * 2) if crop.point else Endpoints(),
        )

    def to_record(self, level: UpdateLevel) -> TrackletRecord:
        total = self.embedding_sum.total if level >= UpdateLevel.APPEARANCE else None
        state = self.interval.end, self.last_crop_time, self.identity, self.pinned, self.embedding_sum.weight
        return TrackletRecord(self.key, *state, total, self.exemplar if level >= UpdateLevel.EXEMPLAR else None)

    @classmethod
    def from_records(cls, records: Sequence[TrackletRecord]) -> Self:
        """`records` run from the newest to the newest complete one.

        The tracklet counts as anchored, because the trajectories that may have confirmed it are not stored.
        """
        latest, exemplar = records[0], records[-1].exemplar
        assert exemplar
        embedding_sum = next(EmbeddingSum(one.total, one.weight) for one in records if one.total is not None)
        interval = TrackInterval(*latest.key, latest.until)
        return cls(interval, latest.identity, embedding_sum, exemplar, latest.cropped, latest.pinned, is_anchored=True)


def group_by_camera(tracklets: Iterable[Tracklet]) -> dict[str, list[Tracklet]]:
    """Return each camera's tracklets, oldest first."""
    cameras = defaultdict(list)
    for tracklet in sorted(tracklets, key=lambda tracklet: tracklet.interval.start):
        cameras[tracklet.interval.camera].append(tracklet)
    return cameras
