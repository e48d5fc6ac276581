"""What the site file states about how cameras relate to each other."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from crosscam.config.site import DisjointCameraGroup


class TrackInterval(NamedTuple):
    """When one track was seen."""

    camera: str
    track: int
    start: float
    end: float

    def compute_gap(self, other: "TrackInterval") -> float:
        """Return the seconds between the two intervals, which are negative if they overlap."""
        return max(self.start - other.end, other.start - self.end)


class CameraTopology:
    def __init__(self, overlapping: Iterable[Sequence[str]] = (), apart: Iterable[DisjointCameraGroup] = ()) -> None:
        self.overlapping_pairs = {pair for group in overlapping for pair in itertools.combinations(sorted(group), 2)}
        self._min_transitions: dict[str, dict[str, float]] = {}
        for group in apart:
            for first, second in itertools.permutations(group.cameras, 2):
                self._min_transitions.setdefault(first, {}).update({second: group.walk_seconds, first: 0.0})

    def get_min_transition_seconds(self, camera: str) -> Mapping[str, float]:
        """Return the shortest transition to each camera that cannot see the same person at once, itself included."""
        return self._min_transitions.get(camera) or {camera: 0.0}

    def is_disjoint(self, first: str, second: str) -> bool:
        return second in self.get_min_transition_seconds(first)

    def is_conflict(self, first: TrackInterval, second: TrackInterval) -> bool:
        """Return whether the intervals must show two people."""
        seconds = self.get_min_transition_seconds(first.camera).get(second.camera)
        return seconds is not None and first[:2] != second[:2] and first.compute_gap(second) <= seconds
