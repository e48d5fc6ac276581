"""Where people leave one camera and enter another, and how long each such route takes. It is learned without labels."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from crosscam.common.arrays import Floats
from crosscam.linking.transitions import BIN_SECONDS, find_gap_bins, record_latest

_ZONE_SIDE, _COLUMN_COUNT, _ROW_COUNT = 0.5, 4, 2
"""Zones are squares, whose side is given in frame heights."""
UNKNOWN_ZONE = _COLUMN_COUNT * _ROW_COUNT
_PRIOR_LINK_COUNT = 6
"""Each bin of gaps starts as if this many links had joined zones at random."""


class Endpoints(NamedTuple):
    """The zones in which a person was first and last seen by one camera."""

    entry: int = UNKNOWN_ZONE
    exit: int = UNKNOWN_ZONE


class Route(NamedTuple):
    exit: int
    entry: int
    gap_seconds: float


def find_zone(position: Sequence[float]) -> int:
    column, row = (max(int(value / _ZONE_SIDE), 0) for value in position)
    return min(row, _ROW_COUNT - 1) * _COLUMN_COUNT + min(column, _COLUMN_COUNT - 1)


class ZoneTransitions:
    def __init__(self) -> None:
        self.ratios: dict[str, dict[str, Floats]] = defaultdict(dict)
        """By origin and destination camera: exit zones × entry zones × bins of gaps.

        Each is how much more often a link with that gap joins these zones than two unrelated people would.
        """
        self._endpoints: dict[str, dict[int, Endpoints]] = defaultdict(dict)
        self._routes: dict[tuple[str, str], dict[int, Route]] = defaultdict(dict)

    def record_endpoints(self, camera: str, identity: int, endpoints: Endpoints) -> None:
        if UNKNOWN_ZONE not in endpoints:
            record_latest(self._endpoints[camera], identity, endpoints)

    def record_route(self, origin: str, destination: str, identity: int, route: Route) -> None:
        """Record a confident link from the camera `origin` to `destination`."""
        if UNKNOWN_ZONE in route[:2] or not record_latest(routes := self._routes[origin, destination], identity, route):
            return
        exits, entries, gaps = map(np.array, zip(*routes.values(), strict=True))
        counts = np.zeros((UNKNOWN_ZONE, UNKNOWN_ZONE, len(BIN_SECONDS)))
        np.add.at(counts, (exits, entries, find_gap_bins(gaps)), 1)
        exit_fractions = _estimate_fractions([one.exit for one in self._endpoints[origin].values()])
        entry_fractions = _estimate_fractions([one.entry for one in self._endpoints[destination].values()])
        chance = np.outer(exit_fractions, entry_fractions)[:, :, None]
        # The first link on a route may be an impostor, so it counts for little.
        ratios = (counts**2 / (counts + 1) / chance + _PRIOR_LINK_COUNT) / (counts.sum((0, 1)) + _PRIOR_LINK_COUNT)
        self.ratios[origin][destination] = np.pad(ratios, ((0, 1), (0, 1), (0, 0)), constant_values=1)


def _estimate_fractions(zones: list[int]) -> Floats:
    return (np.bincount(np.array(zones, int), minlength=UNKNOWN_ZONE) + 1) / (len(zones) + UNKNOWN_ZONE)
