"""The matcher's decisions: an identity for each new track at once, and revisions after each pass."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from crosscam.config.site import Site
from crosscam.linking.appearance_model import AppearanceModel, load_appearance_model
from crosscam.linking.association import Associator
from crosscam.linking.camera_calibration import CameraCalibration
from crosscam.linking.camera_graph import CameraGraph
from crosscam.linking.gallery import Gallery
from crosscam.linking.gallery_index import GalleryIndex
from crosscam.linking.reclustering import Member, PassInput, PassResult
from crosscam.linking.scorer import Term
from crosscam.linking.terms.defaults import build_terms
from crosscam.linking.topology import CameraTopology
from crosscam.linking.tracklet import Tracklet, UpdateLevel
from crosscam.messages.types import Command, Event, Observation, TrajectoryBatch, TrajectoryPoint
from crosscam.reranking.dpml.model import PatchModel

_MAX_REMEMBERED_MERGES = 1000
_POINT_EXPIRY_SECONDS = 5


@dataclass(frozen=True)
class MatcherModels:
    appearance_model: AppearanceModel
    terms: Sequence[Term]

    @classmethod
    def from_site(cls, site: Site, patch_model: PatchModel | None) -> Self:
        model = load_appearance_model(site.embedder)
        return cls(model, list(build_terms(model, patch_model).values()))


class Matcher:
    """It uses no threads, clocks or Redis, so the same calls give the same events."""

    def __init__(
        self,
        site: Site,
        models: MatcherModels | None = None,
        calibration: CameraCalibration | None = None,
        run: int = 1,
        allocate_identity: Callable[[], int] | None = None,
    ) -> None:
        """`run` keeps event ids apart from those of earlier runs. By default, identities count from 1."""
        calibration, models = calibration or CameraCalibration(), models or MatcherModels.from_site(site, None)
        self.settings, self.appearance_model, self._run = site.matcher, models.appearance_model, run
        self.gallery = Gallery(GalleryIndex(calibration.camera_sums))
        self.graph = CameraGraph(CameraTopology(site.overlapping, site.apart), calibration.comparisons)
        self._associator = Associator(
            self.gallery, self.graph, self.appearance_model, models.terms, site.matcher.link_probability
        )
        self._allocate_identity = allocate_identity or itertools.count(1).__next__
        self.time = -math.inf
        """The latest capture time seen."""
        self._changed_since_snapshot: set[Tracklet] = set()
        self._merge_targets: dict[int, int] = {}
        self._needs_deep_pass = False
        self._start_event_ids("start")

    @property
    def has_pending_tracklets(self) -> bool:
        return bool(self.gallery.pending_tracklets)

    @property
    def calibration(self) -> CameraCalibration:
        return CameraCalibration(dict(self.gallery.index.camera_sums), self.graph.comparisons)

    def restore_gallery(self, tracklets: Sequence[Tracklet], changed: bool = False) -> None:
        """Continue from a stored gallery. Its latest tracklets are pending again, since a pass may have been lost."""
        self.gallery.restore_tracklets(tracklets)
        for tracklet in tracklets if changed else ():
            self.gallery.mark_changed(tracklet, UpdateLevel.EXEMPLAR)
        self.time = max((tracklet.interval.end for tracklet in tracklets), default=self.time)
        since = self.time - 3 * self.settings.pass_seconds
        self.gallery.pending_tracklets = {tracklet: None for tracklet in tracklets if tracklet.interval.end > since}

    def is_duplicate(self, observation: Observation) -> bool:
        """Return whether the observation was already added. A track's crops arrive in order."""
        latest = self.gallery.get_latest_tracklet(observation.camera, observation.track)
        return any(
            observation.time <= one.last_crop_time or one.next_tracklet or one.interval.start > observation.since
            for one in filter(None, (self.gallery.find_tracklet(observation.key), latest))
        )

    def compute_link_probability(self, tracklet: Tracklet, others: Sequence[Tracklet]) -> float:
        """Return the probability that `tracklet` shows the same person as `others`."""
        return round(self._associator.compute_link_probability([tracklet], others), 3)

    def add_observation(self, observation: Observation) -> list[Event]:
        self._start_event_ids(observation.id)
        self.advance_time(observation.time)
        for track in observation.beside:
            self.gallery.extend_track(observation.camera, track, observation.time)
        previous = self.gallery.get_latest_tracklet(observation.camera, observation.track)
        crop, events = Tracklet.from_observation(observation, previous.identity if previous else 0), []
        if not previous:
            crop.identity, probability = self._associator.find_identity(crop) or (self._allocate_identity(), None)
            events.append(self._create_event("appearance", crop.identity, crop, probability))
            if probability is not None:
                events.append(self._create_event("link", crop.identity, crop, probability))
        tracklet = self.gallery.add_crop(crop)
        self._mark_pending(tracklet)
        self.advance_time(observation.time)
        return events + self._resolve_conflicts(tracklet)

    def add_trajectories(self, batch: TrajectoryBatch) -> None:
        """Add each point to the latest tracklet of its track, unless it predates that tracklet."""
        points: dict[Tracklet, list[TrajectoryPoint]] = defaultdict(list)
        for track, point in batch.points:
            tracklet = self.gallery.get_latest_tracklet(batch.camera, track)
            if tracklet and tracklet.interval.start <= point.time <= batch.time:
                points[tracklet].append(point)
        for tracklet, added in points.items():
            self.gallery.add_points(tracklet, np.array(added))
        if points and self.graph.list_overlapping_cameras(batch.camera):
            self.gallery.pending_tracklets |= dict.fromkeys(points)

    def advance_time(self, time: float) -> None:
        """Advance the capture time, and remove the tracklets that have expired or exceed the size limit."""
        if time // _POINT_EXPIRY_SECONDS > self.time // _POINT_EXPIRY_SECONDS:
            self.gallery.expire_points(time)
        self.time = max(self.time, time)
        self.gallery.expire_tracklets(self.time - self.settings.gallery_seconds, self.settings.gallery_size)

    def prepare_pass(
        self, revisit_count: int = 0, max_entry_count: float = math.inf, is_deep: bool = False
    ) -> PassInput:
        """Prepare a pass over the people with pending tracklets, and the `revisit_count` who have waited longest.

        It takes the newest first, and stops at `max_entry_count`, counting a person once for each of their cameras.
        """
        members, pending, entry_count = self.gallery.members, self.gallery.pending_tracklets, 0
        identities = set(itertools.islice(members, revisit_count))
        while pending and entry_count < max_entry_count:
            identities.add(identity := pending.popitem()[0].identity)
            entry_count += len({tracklet.interval.camera for tracklet in members[identity]})
            for tracklet in members[identity]:
                pending.pop(tracklet, None)
        is_deep, self._needs_deep_pass, self._changed_since_snapshot = is_deep or self._needs_deep_pass, False, set()
        return self._associator.prepare_pass(identities, self.time, is_deep)

    def apply_pass(self, result: PassResult) -> list[Event]:
        """An identity stays with most of its crops, and a merge keeps the older identity."""
        for pair, plane in result.planes.items():
            self._needs_deep_pass |= self.graph.set_plane(pair, plane)
        clustered = {one for cluster in result.clusters for member in cluster for one in member.group.tracklets}
        events: list[Event] = []
        merges: list[tuple[int, int, float | None]] = []
        for cluster, claims in zip(result.clusters, _assign_identities(result.clusters), strict=True):
            identity = claims[0] if claims else None
            probabilities = {member.group.identity: member.probability for member in cluster}
            merges += [(claim, claims[0], probabilities[claim]) for claim in claims[1:]]
            for group, probability, is_anchored in cluster:
                for tracklet in group.tracklets if group.is_active else ():
                    tracklet.is_anchored |= is_anchored
                    # One that has moved since the snapshot was moved on newer evidence.
                    is_movable = (
                        tracklet.identity == group.identity and tracklet in self.gallery and not tracklet.pinned
                    )
                    if group.identity not in claims and is_movable:
                        identity = identity or self._allocate_identity()
                        events.append(self._split_tracklet(tracklet, identity, clustered, probability))
        for previous, identity, probability in merges:
            if self._can_merge(previous, identity):
                self._move_tracklets(list(self.gallery.members[previous]), identity)
                events.append(self._create_event("merge", identity, None, probability, previous=previous))
        for tracklet in sorted(self._changed_since_snapshot, key=_get_age):  # they may have been seen beside others
            events += self._resolve_conflicts(tracklet)
        return events

    def apply_command(self, command: Command) -> list[Event]:
        """Apply a correction, also to people who have left the gallery. Later passes do not undo it."""
        self._start_event_ids(command.id)
        gallery, identity, previous = self.gallery, command.identity, command.other or command.identity
        if command.kind == "forget":
            self._changed_since_snapshot.difference_update(gallery.members.get(identity, ()))
            gallery.erase_identity(identity)
            return [self._create_event("forget", identity, None, None, by_hand=True)]
        if command.kind == "merge":
            identity, previous = sorted(map(self.get_current_identity, (identity, previous)))
            if identity == previous:
                return []
            moved, details = list(gallery.members.get(previous, ())), dict[str, Any]()
        else:
            identity, moved = (
                self._allocate_identity(),
                list(filter(None, map(gallery.find_tracklet, command.sightings))),
            )
            details = min(command.sightings)._asdict() | {"until": command.until}
        self._move_tracklets(moved, identity)
        for tracklet in (*gallery.members.get(identity, ()), *gallery.members.get(previous, ())):
            tracklet.pinned = True
            gallery.mark_changed(tracklet)
        return [self._create_event(command.kind, identity, None, 1.0, previous=previous, by_hand=True, **details)]

    def get_current_identity(self, identity: int) -> int:
        """Follow the latest merges, which an operator may not have seen yet."""
        while identity in self._merge_targets:
            identity = self._merge_targets[identity]
        return identity

    def _mark_pending(self, tracklet: Tracklet) -> None:
        self.gallery.pending_tracklets[tracklet] = None
        self._changed_since_snapshot.add(tracklet)

    def _can_merge(self, previous: int, identity: int) -> bool:
        """Two identities that both have a pinned tracklet stay apart."""
        sides = [self.gallery.members.get(number, ()) for number in (previous, identity)]
        return all(sides) and not all(any(tracklet.pinned for tracklet in side) for side in sides)

    def _resolve_conflicts(self, tracklet: Tracklet) -> list[Event]:
        """Where one identity is in two places at once, give the later unpinned tracklet a new identity."""
        events = []
        while tracklet in self.gallery and (other := self._find_conflicting_tracklet(tracklet)):
            later = max(tracklet, other, key=lambda one: (not one.pinned, _get_age(one)))
            self._mark_pending(later)
            events.append(self._split_tracklet(later, self._allocate_identity(), set(), None))
        return events

    def _find_conflicting_tracklet(self, tracklet: Tracklet) -> Tracklet | None:
        others = (other for other in self.gallery.members[tracklet.identity] if not (other.pinned and tracklet.pinned))
        return next((one for one in others if self.graph.topology.is_conflict(tracklet.interval, one.interval)), None)

    def _split_tracklet(
        self, first: Tracklet, identity: int, clustered: set[Tracklet], probability: float | None
    ) -> Event:
        """Move a tracklet, and the later ones on its track that only inherited its identity."""
        previous, moved = first.identity, [first]
        while (
            (successor := moved[-1].next_tracklet)
            and successor.identity == previous
            and successor in self.gallery
            and successor not in clustered
            and not successor.pinned
        ):
            moved.append(successor)
        probability = probability if identity in self.gallery.members else None
        self._move_tracklets(moved, identity)
        until = successor.interval.start if successor else None
        return self._create_event("split", identity, first, probability, previous=previous, until=until)

    def _move_tracklets(self, tracklets: list[Tracklet], identity: int) -> None:
        for tracklet in tracklets:
            previous = tracklet.identity
            self.gallery.move_tracklet(tracklet, identity)
            if previous not in self.gallery.members:
                self.graph.remove_identity(previous, {one.interval.camera for one in tracklets})

    def _start_event_ids(self, cause: str) -> None:
        self._event_ids: Iterator[str] = (f"{self._run}/{cause}/{number}" for number in itertools.count())

    def _create_event(
        self, kind: Any, identity: int, tracklet: Tracklet | None, probability: float | None, **details: Any
    ) -> Event:
        if tracklet:
            details |= tracklet.key._asdict()
        if kind == "merge":
            self._merge_targets[details["previous"]] = identity
            if len(self._merge_targets) > _MAX_REMEMBERED_MERGES:
                del self._merge_targets[next(iter(self._merge_targets))]
        confidence = None if probability is None else round(probability, 3)
        return Event(next(self._event_ids), kind, max(self.time, 0.0), identity, confidence=confidence, **details)


def _get_age(tracklet: Tracklet) -> tuple[float, str, int]:
    return tracklet.interval.start, tracklet.interval.camera, tracklet.interval.track


def _assign_identities(clusters: Sequence[Sequence[Member]]) -> list[list[int]]:
    """For each cluster, return the identities of which it holds the most crops or a pinned tracklet, oldest first."""
    weights: dict[int, dict[int, float]] = defaultdict(lambda: defaultdict(float))
    for number, cluster in enumerate(clusters):
        for group, *_ in cluster:
            weight = sum(tracklet.embedding_sum.weight for tracklet in group.tracklets)
            weights[group.identity][number] += math.inf if group.is_pinned else weight
    claims: list[list[int]] = [[] for _ in clusters]
    for identity, held in sorted(weights.items()):
        claims[max(held, key=held.__getitem__)].append(identity)
    return claims
