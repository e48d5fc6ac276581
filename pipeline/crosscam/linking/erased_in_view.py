"""Recognising an erased person for as long as they stay in view, so that an occlusion does not restore them."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from crosscam.common.arrays import Booleans, Floats
from crosscam.linking.embedding_sum import EmbeddingSum, sum_embeddings
from crosscam.linking.matcher import Matcher
from crosscam.linking.tracklet import Tracklet, group_by_camera
from crosscam.messages.types import Observation

_OCCLUSION_SECONDS = 10
"""A new track can be the erased person for this long after their last box."""
_EXPIRY_SECONDS = 30
_SAME_TRACK_SIMILARITY, _NEW_TRACK_SIMILARITY = 0.2, 0.65
"""The scorer is not used here, because it would need the erased person's embeddings and trajectory."""


@dataclass
class _ErasedPerson:
    """It exists only in memory, and keeps one bit for each dimension of the embedding."""

    camera: str
    signs: Booleans
    l1_norm: float
    tracks: set[int]
    last_box_time: float

    def estimate_similarity(self, unit_embedding: Floats) -> float:
        """The person's own embedding gives 1, and an unrelated one 0 on average, as the cosine does."""
        return float(np.where(self.signs, unit_embedding, -unit_embedding).sum()) / self.l1_norm


class ErasedInView:
    def __init__(self, matcher: Matcher) -> None:
        self._matcher, self._people = matcher, list[_ErasedPerson]()

    def add_person(self, tracklets: Iterable[Tracklet], open_tracklets: Iterable[Tracklet]) -> None:
        """`open_tracklets` are those of `tracklets` that are the latest of their track."""
        cameras, index = group_by_camera(tracklets), self._matcher.gallery.index
        for camera, latest in group_by_camera(open_tracklets).items():
            embedding_sum = sum_embeddings(tracklet.embedding_sum for tracklet in cameras[camera])
            embedding = embedding_sum.compute_unit_embedding(index.get_camera_mean(camera))
            tracks, end_time = {one.interval.track for one in latest}, max(one.interval.end for one in latest)
            l1_norm = max(float(np.abs(embedding).sum()), 1e-6)
            self._people.append(_ErasedPerson(camera, embedding > 0, l1_norm, tracks, end_time))
        self.expire_people()

    def expire_people(self) -> None:
        min_time = self._matcher.time - _EXPIRY_SECONDS
        self._people = [person for person in self._people if person.last_box_time > min_time]

    def record_box(self, camera: str, track: int, time: float) -> None:
        for person in self._people:
            if person.camera == camera and track in person.tracks:
                person.last_box_time = max(person.last_box_time, time)

    def is_erased(self, observation: Observation, is_on_erased_track: bool) -> bool:
        """Classify the first observation of a tracklet.

        A track stays the erased person's unless it clearly shows someone else. Another track becomes theirs only if
        it clearly shows them.
        """
        people = [person for person in self._people if person.camera == observation.camera]
        if not people:
            return is_on_erased_track
        index, track = self._matcher.gallery.index, observation.track
        embedding = EmbeddingSum(observation.embedding, 1).compute_unit_embedding(
            index.get_camera_mean(observation.camera)
        )
        best_other = index.find_nearest(embedding[None], 1)[1].max(initial=-1)
        for person in people:
            similarity = person.estimate_similarity(embedding)
            if track in person.tracks:
                is_match = similarity >= min(_NEW_TRACK_SIMILARITY, max(_SAME_TRACK_SIMILARITY, best_other))
                is_on_erased_track = False
            else:
                is_recent = observation.time - person.last_box_time <= _OCCLUSION_SECONDS
                is_alone = person.tracks.isdisjoint(observation.beside)
                is_match = is_recent and is_alone and similarity >= max(_NEW_TRACK_SIMILARITY, best_other)
            if is_match:
                person.tracks.add(track)
                person.last_box_time = max(person.last_box_time, observation.time)
                return True
            person.tracks.discard(track)
        return is_on_erased_track
