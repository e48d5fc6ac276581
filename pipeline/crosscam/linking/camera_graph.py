"""What is stated and what has been learned about each pair of cameras."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from crosscam.common.arrays import Floats
from crosscam.linking.ground_plane import GroundPlane
from crosscam.linking.topology import CameraTopology
from crosscam.linking.transitions import (
    BIN_SECONDS,
    CROSS_CAMERA_PRIOR,
    RETURN_PRIOR,
    CameraPair,
    Comparison,
    estimate_transitions,
    get_camera_pair,
    record_latest,
)
from crosscam.linking.zones import ZoneTransitions

_STALE_FRACTION = 0.1
"""A pair is estimated again when this fraction of its searches has changed."""
_MAX_NEIGHBOUR_COUNT = 10
"""On a site with more cameras, the prior of this many is divided among them."""
_STATED_OVERLAP_GAPS = (0.0,) * 4
"""A pair that the site file lists as overlapping starts as if it had made these links."""


class CameraGraph:
    """It changes only between passes, so a pass reads it without a copy."""

    def __init__(self, topology: CameraTopology, comparisons: Mapping[CameraPair, list[Comparison]]) -> None:
        self.topology = topology
        self.planes: dict[CameraPair, GroundPlane] = {}
        self._overlaps: dict[str, set[str]] = defaultdict(set)
        self.zones = ZoneTransitions()
        self._link_gaps: dict[CameraPair, dict[int, float | None]] = defaultdict(dict)
        """For each pair, the latest result for each of the last people who were searched for."""
        self._probabilities: dict[str, dict[str, Floats]] = defaultdict(dict)
        self._change_counts = Counter[CameraPair]()
        self._stale_pairs: set[CameraPair] = {*comparisons, *topology.overlapping_pairs}
        for pair, stored in comparisons.items():
            self._link_gaps[pair] = dict(enumerate((one.link_gap for one in stored), -len(stored)))
        self.update_probabilities()

    @property
    def comparisons(self) -> dict[CameraPair, list[Comparison]]:
        return {pair: [Comparison(None, gap) for gap in gaps.values()] for pair, gaps in self._link_gaps.items()}

    def record_search(self, pair: CameraPair, number: int, link_gap: float | None) -> None:
        """Record whether a person of one camera was found in the other. Two cameras count from their first link.

        `number` is the identity. For a camera with itself it is a track, since a person can return many times.
        """
        if link_gap is None and pair not in self._link_gaps and pair[0] != pair[1]:
            return
        if record_latest(gaps := self._link_gaps[pair], number, link_gap):
            self._change_counts[pair] += 1
            if self._change_counts[pair] >= _STALE_FRACTION * len(gaps):
                self._stale_pairs.add(pair)
                del self._change_counts[pair]

    def remove_identity(self, identity: int, cameras: Iterable[str]) -> None:
        """Drop the searches for an identity that was merged into another, so that one person counts once."""
        for camera in cameras:
            for pair in (
                get_camera_pair(camera, other) for other in self.list_linked_cameras(camera) if other != camera
            ):
                self._link_gaps.get(pair, {}).pop(identity, None)

    def update_probabilities(self) -> None:
        for first, second in sorted(self._stale_pairs):
            stated = _STATED_OVERLAP_GAPS if (first, second) in self.topology.overlapping_pairs else ()
            gaps = [*stated, *self._link_gaps.get((first, second), {}).values()]
            estimate = estimate_transitions(gaps, RETURN_PRIOR if first == second else CROSS_CAMERA_PRIOR)
            self._probabilities[first][second] = self._probabilities[second][first] = estimate
        self._stale_pairs.clear()

    def list_linked_cameras(self, camera: str) -> list[str]:
        return list(self._probabilities.get(camera, ()))

    def list_overlapping_cameras(self, camera: str) -> list[str]:
        """Return the cameras with which `camera` has a homography."""
        return sorted(self._overlaps.get(camera, ()))

    def set_plane(self, pair: CameraPair, plane: GroundPlane) -> bool:
        """Return whether the pair has gained or lost its homography."""
        self.planes[pair] = plane
        if has_changed := bool(plane.homography) != (pair[1] in self._overlaps[pair[0]]):
            for camera, other in (pair, pair[::-1]):
                self._overlaps[camera] ^= {other}
        return has_changed

    def get_transition_probabilities(self, cameras: Sequence[str], site_camera_count: int) -> Floats:
        """Return `estimate_transitions` for every pair of `cameras`, as C × C × bins."""
        unknown = CROSS_CAMERA_PRIOR.probability / max(site_camera_count / _MAX_NEIGHBOUR_COUNT, 1)
        priors = np.where(np.eye(len(cameras)), RETURN_PRIOR.probability, unknown)
        probabilities = np.repeat(priors[:, :, None], len(BIN_SECONDS), 2)
        numbers = {camera: number for number, camera in enumerate(cameras)}
        for camera, number in numbers.items():
            learned = self._probabilities.get(camera, {})
            for other in learned.keys() & numbers.keys():
                probabilities[number, numbers[other]] = learned[other]
        return probabilities
