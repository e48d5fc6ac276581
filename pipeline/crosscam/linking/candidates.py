"""Choosing whom a new track or a pass is compared with, and learning transitions from what the search finds."""

import itertools
import math
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from crosscam.common.arrays import Floats
from crosscam.linking.appearance_model import AppearanceModel, compute_reliabilities
from crosscam.linking.camera_graph import CameraGraph
from crosscam.linking.gallery import Gallery
from crosscam.linking.gallery_index import EntryKey
from crosscam.linking.tracklet import Tracklet, group_by_camera
from crosscam.linking.transitions import get_camera_pair
from crosscam.linking.zones import Endpoints, Route

_NEIGHBOUR_COUNT, _CANDIDATE_COUNT = 12, 5
_MIN_LOG_RATIO = 0.0
"""An entry whose embedding speaks against a link is no candidate, unless motion or geometry could speak for it."""
_CONFIDENT_LOG_ODDS = 3.0
"""A match teaches a transition if appearance alone gives it these log-odds among the camera's people."""
_NEARBY_SECONDS = 5.0
_RECENT_TRACKLET_COUNT = 12
_TrackletCache = dict[int, dict[str, list[Tracklet]]]
"""By identity and camera."""


class SimilarEntries(NamedTuple):
    identities: set[int]
    """The candidates."""
    rows: list[int]
    """Of all neighbours, in the gallery's index."""
    matches: set[tuple[EntryKey, EntryKey]]
    """The searched entries with their candidates in other cameras."""


class CandidateFinder:
    def __init__(self, gallery: Gallery, graph: CameraGraph, model: AppearanceModel) -> None:
        self._gallery, self._graph, self._model = gallery, graph, model

    def find_nearby_identities(self, cameras: Collection[str], time: float) -> set[int]:
        """Return who had a trajectory shortly before `time` in these cameras, or in those that overlap them."""
        related = {*cameras, *(other for camera in cameras for other in self._graph.list_overlapping_cameras(camera))}
        recent = (self._gallery.iterate_recent_tracklets(camera, time - _NEARBY_SECONDS) for camera in related)
        return {tracklet.identity for tracklets in recent for tracklet in tracklets}

    def find_similar_identities(self, unit_embedding: Floats) -> set[int]:
        index = self._gallery.index
        (rows,), _ = index.find_nearest(unit_embedding[None], _CANDIDATE_COUNT)
        return {index.keys[row][0] for row in rows.tolist()}

    def search_entries(self, keys: Sequence[EntryKey]) -> SimilarEntries:
        """Search the gallery for each entry, and record in the camera graph where it was found."""
        index = self._gallery.index
        index.refresh_rows()
        rows, similarities = index.find_nearest(
            index.get_embeddings(index.rows[key] for key in keys), _NEIGHBOUR_COUNT + 1
        )
        found = [index.keys[row] for row in rows.ravel().tolist()]
        own, others = self._compute_reliabilities(keys), self._compute_reliabilities(found).reshape(rows.shape)
        log_ratios = self._model.score_embeddings(similarities, own[:, None] * others)
        result, width = SimilarEntries(set(), np.unique(rows).tolist(), set()), rows.shape[1]
        cache: _TrackletCache = {}
        for number, (key, ratios) in enumerate(zip(keys, log_ratios.tolist(), strict=True)):
            neighbours = list(zip(found[number * width : (number + 1) * width], ratios, strict=True))
            candidates = [other for other, ratio in neighbours[: _CANDIDATE_COUNT + 1] if ratio > _MIN_LOG_RATIO]
            result.identities.update(identity for identity, _ in candidates)
            result.matches.update((key, other) for other in candidates if other[1] != key[1])
            self._record_search(key, self._find_confident_matches(key, neighbours, cache), cache)
        self._graph.update_probabilities()
        return result

    def _compute_reliabilities(self, keys: Iterable[EntryKey]) -> Floats:
        entries = self._gallery.index.entries
        return compute_reliabilities(np.array([entries[key].weight for key in keys])[:, None])

    def _find_confident_matches(
        self, key: EntryKey, neighbours: list[tuple[EntryKey, float]], cache: _TrackletCache
    ) -> list[EntryKey]:
        """Return the entries of other cameras that geometry or appearance alone shows to be this person."""
        (identity, camera), index = key, self._gallery.index
        is_anchored = any(tracklet.is_anchored for tracklet in self._get_recent_tracklets(key, cache))
        overlaps = self._graph.list_overlapping_cameras(camera) if is_anchored else []
        anchored = [(identity, other) for other in overlaps if other in cache[identity]]
        similar = [
            other
            for other, log_ratio in neighbours
            if log_ratio > _CONFIDENT_LOG_ODDS  # implied by the next line, and much faster
            and log_ratio - math.log1p(index.get_person_count(other[1])) > _CONFIDENT_LOG_ODDS
        ]
        return [other for other in dict.fromkeys(anchored + similar) if other[1] != camera]

    def _record_search(self, key: EntryKey, matches: list[EntryKey], cache: _TrackletCache) -> None:
        """Record in which cameras the entry was found, after how long, and by which zones."""
        (identity, camera), zones, own = key, self._graph.zones, self._get_recent_tracklets(key, cache)
        zones.record_endpoints(camera, identity, Endpoints(own[0].endpoints.entry, own[-1].endpoints.exit))
        missed_cameras = set(self._graph.list_linked_cameras(camera)) - {camera}
        for match in {match[1]: match for match in reversed(matches)}.values():
            others = self._get_recent_tracklets(match, cache)
            link_gap = max(min(a.interval.compute_gap(b.interval) for a in own for b in others), 0)
            # The search from the other side finds the same match, which must count once.
            self._graph.record_search(get_camera_pair(camera, match[1]), min(identity, match[0]), link_gap)
            missed_cameras.discard(match[1])
            if (gap := own[0].interval.start - others[-1].interval.end) > 0:
                route = Route(others[-1].endpoints.exit, own[0].endpoints.entry, gap)
                zones.record_route(match[1], camera, identity, route)
        for other in missed_cameras:
            self._graph.record_search(get_camera_pair(camera, other), identity, None)
        if len(own) < _RECENT_TRACKLET_COUNT:
            self._graph.record_search((camera, camera), own[0].interval.track, None)
        for before, after in itertools.pairwise(tracklet.interval for tracklet in own):
            if before.track != after.track:
                self._graph.record_search((camera, camera), after.track, after.start - before.end)

    def _get_recent_tracklets(self, key: EntryKey, cache: _TrackletCache) -> list[Tracklet]:
        """Return the entry's latest tracklets, oldest first."""
        identity, camera = key
        if identity not in cache:
            cache[identity] = group_by_camera(self._gallery.members[identity])
        return cache[identity][camera][-_RECENT_TRACKLET_COUNT:]
