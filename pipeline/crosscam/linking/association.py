"""Preparing the scorer's input from the gallery: for a new track at once, and for each pass."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit, logit, softmax

from crosscam.common.arrays import Floats
from crosscam.linking.appearance_model import AppearanceModel
from crosscam.linking.camera_graph import CameraGraph
from crosscam.linking.candidates import CandidateFinder
from crosscam.linking.gallery import Gallery
from crosscam.linking.gallery_index import EntryKey
from crosscam.linking.groups import TrackletGroup, split_identity
from crosscam.linking.plane_schedule import plan_plane_fits
from crosscam.linking.reclustering import PassInput
from crosscam.linking.scorer import Term, create_scorer
from crosscam.linking.snapshot import build_snapshot
from crosscam.linking.tracklet import Tracklet
from crosscam.linking.trajectories import TRAJECTORY_SECONDS
from crosscam.linking.transitions import CameraPair, get_camera_pair

_OPEN_SECONDS = 20.0
"""A pass moves single tracklets for this long after their end. Older ones move with the others of their camera."""
_MAX_OPEN_COUNT = 256
"""In one pass. Beyond it, the tracklets that began earliest move with the others of their camera."""
_RECENT_POINT_SECONDS = 6.0
_MAX_COMPARED_COUNT = 32
"""Of an identity's tracklets, outside a pass."""


class Associator:
    def __init__(
        self,
        gallery: Gallery,
        graph: CameraGraph,
        model: AppearanceModel,
        terms: Sequence[Term],
        min_probability: float,
    ) -> None:
        self._gallery, self._graph, self._terms = gallery, graph, terms
        self._candidates, self._min_log_odds = CandidateFinder(gallery, graph, model), float(logit(min_probability))

    def find_identity(self, crop: Tracklet) -> tuple[int, float] | None:
        """Return the identity that a new track's first crop belongs to and the probability of that, if there is one."""
        camera, time = crop.interval.camera, crop.interval.end
        unit_embedding = crop.embedding_sum.compute_unit_embedding(self._gallery.index.get_camera_mean(camera))
        similar = self._candidates.find_similar_identities(unit_embedding)
        if not (identities := sorted(similar | self._candidates.find_nearby_identities([camera], time))):
            return None
        others = [self._gallery.members[identity] for identity in identities]
        log_odds = self._score_tracklets([crop], others, time - _RECENT_POINT_SECONDS)
        best = int(log_odds.argmax())
        probability = float(softmax([*log_odds, 0])[best])  # the last is a new person
        return (identities[best], probability) if probability > expit(self._min_log_odds) else None

    def compute_link_probability(self, tracklets: Sequence[Tracklet], others: Sequence[Tracklet]) -> float:
        points_since = max(tracklet.interval.end for tracklet in tracklets) - _OPEN_SECONDS
        return float(expit(self._score_tracklets(tracklets, [others], points_since)[0]))

    def prepare_pass(self, identities: set[int], time: float, is_deep: bool) -> PassInput:
        """Prepare a pass over `identities`, the people near them and those who resemble them.

        A deep pass reconsiders every tracklet that still has a trajectory.
        """
        members, open_since = self._gallery.members, time - (TRAJECTORY_SECONDS if is_deep else _OPEN_SECONDS)
        cameras = {
            one.interval.camera for identity in identities for one in members[identity] if one.interval.end > open_since
        }
        active = sorted(identities | self._candidates.find_nearby_identities(cameras, open_since if is_deep else time))
        if not active:
            return PassInput(time, None, self._terms, self._min_log_odds)
        self._gallery.move_to_end(active)
        newest_first = sorted((one for identity in active for one in members[identity]), key=_get_start, reverse=True)
        open_tracklets = set([one for one in newest_first if _is_open(one, open_since)][:_MAX_OPEN_COUNT])
        keys = list(dict.fromkeys((tracklet.identity, tracklet.interval.camera) for tracklet in newest_first))
        similar = self._candidates.search_entries(keys[: max(_MAX_OPEN_COUNT, len(active))])
        groups = [group for identity in active for group in split_identity(members[identity], open_tracklets)]
        for identity in sorted(similar.identities.difference(active)):
            is_pinned = any(tracklet.pinned for tracklet in members[identity])
            groups.append(TrackletGroup(list(members[identity]), identity, is_active=False, is_pinned=is_pinned))
        snapshot = build_snapshot(groups, self._gallery, self._graph, open_since - _RECENT_POINT_SECONDS, similar.rows)
        fits = plan_plane_fits(self._find_simultaneous_pairs(similar.matches, time), self._gallery, self._graph, time)
        return PassInput(time, snapshot, self._terms, self._min_log_odds, fits)

    def _find_simultaneous_pairs(self, matches: set[tuple[EntryKey, EntryKey]], time: float) -> set[CameraPair]:
        """Return the camera pairs in which similar entries are in view now."""
        cameras = {key[1] for match in matches for key in match}
        recent = {
            (tracklet.identity, camera)
            for camera in cameras
            for tracklet in self._gallery.iterate_recent_tracklets(camera, time - _RECENT_POINT_SECONDS)
        }
        return {get_camera_pair(a[1], b[1]) for a, b in matches if a in recent and b in recent}

    def _score_tracklets(
        self, tracklets: Sequence[Tracklet], others: Sequence[Sequence[Tracklet]], points_since: float
    ) -> Floats:
        groups = [TrackletGroup(list(tracklets), 0)]
        for number, part in enumerate(others, 1):
            relevant, is_pinned = _select_relevant(part, tracklets[-1].interval.camera), any(one.pinned for one in part)
            groups.append(TrackletGroup(relevant, number, is_active=False, is_pinned=is_pinned))
        score = create_scorer(build_snapshot(groups, self._gallery, self._graph, points_since), self._terms)
        singles = np.eye(len(groups), dtype=np.float32)
        return score(singles, singles)[0, 1:]


def _is_open(tracklet: Tracklet, since: float) -> bool:
    """An anchored tracklet without its trajectory, as after a restart, would be judged on less evidence than before."""
    return tracklet.interval.end > since and (len(tracklet.points) > 0 or not tracklet.is_anchored)


def _get_start(tracklet: Tracklet) -> float:
    return tracklet.interval.start


def _select_relevant(tracklets: Sequence[Tracklet], camera: str) -> list[Tracklet]:
    """Return the latest tracklets, with priority for those of `camera`."""
    if len(tracklets) <= _MAX_COMPARED_COUNT:
        return list(tracklets)
    latest = sorted(tracklets, key=lambda tracklet: tracklet.interval.end, reverse=True)
    local = [tracklet for tracklet in latest if tracklet.interval.camera == camera][: _MAX_COMPARED_COUNT // 2]
    return list(dict.fromkeys(local + latest[:_MAX_COMPARED_COUNT]))[:_MAX_COMPARED_COUNT]
