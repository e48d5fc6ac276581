"""The probability that a tracklet shows a watched person."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import expit

from crosscam.common.arrays import Floats
from crosscam.linking.matcher import Matcher
from crosscam.linking.query_scorer import MeanEmbeddings, QueryScorer
from crosscam.linking.tracklet import Tracklet
from crosscam.messages.types import Watch

_MAX_LEVEL_AGE_SECONDS, _MAX_INDEX_GROWTH = 30, 1.1
_POPULATION_FACTOR = 6
"""A watch is compared with more people during its lifetime than the gallery holds at one time."""
_SINGLE_CAMERA_PENALTY = 1.5
"""Subtracted from the log-odds of an identity's best camera, since the best of several favours impostors."""


class WatchMatcher:
    def __init__(self, matcher: Matcher, watches: Sequence[Watch]) -> None:
        self._matcher, self._watches = matcher, watches
        self._queries = MeanEmbeddings.from_queries(
            np.array([watch.embedding for watch in watches]), np.array([len(watch.crops) for watch in watches])
        )
        self._identity_watches = {row: watch for row, watch in enumerate(watches) if watch.identity is not None}
        self._levels: Floats = np.zeros(len(watches))
        self._levels_time, self._levels_index_size = -math.inf, 0

    def match_tracklet(
        self, tracklet: Tracklet, merge_targets: Mapping[str, int], min_probability: float
    ) -> dict[str, float]:
        """Return the probability of each watch that reaches `min_probability` or is on the tracklet's identity.

        If the tracklet's link is right, its probability is that of its whole identity. Otherwise it is that of its own
        crops. The result is the mean of the two, weighted by the probability of the link.
        """
        if not self._watches:
            return {}
        watched_rows = [
            row
            for row, watch in self._identity_watches.items()
            if merge_targets.get(watch.id, watch.identity) == tracklet.identity
        ]
        own, of_identity = map(expit, self._score_tracklet(tracklet))
        of_identity[watched_rows] = 1
        probabilities = np.maximum(own, of_identity)
        if probabilities.max() >= min_probability:  # an upper bound, which usually saves scoring the link
            probabilities = own + self._compute_link_probability(tracklet) * (of_identity - own)
        rows = sorted({*watched_rows, *np.flatnonzero(probabilities >= min_probability).tolist()})
        return {self._watches[row].id: float(probabilities[row]) for row in rows}

    def _score_tracklet(self, tracklet: Tracklet) -> tuple[Floats, Floats]:
        """Return each watch's log-odds for the tracklet's own crops, and for its identity.

        An identity is scored by the mean over its cameras. A clear match in one camera also suffices, because geometry
        or an operator can link views that do not look alike.
        """
        gallery = self._matcher.gallery
        index, members = gallery.index, gallery.members[tracklet.identity]
        cameras = list(dict.fromkeys(member.interval.camera for member in members))
        sums = [tracklet.embedding_sum, *(index.entries[tracklet.identity, camera] for camera in cameras)]
        weights = np.array([embedding_sum.weight for embedding_sum in sums])
        embeddings = np.array([embedding_sum.total for embedding_sum in sums]) / weights[:, None]
        camera_means = np.array([index.get_camera_mean(camera) for camera in (tracklet.interval.camera, *cameras)])
        pooled_weights = np.append(0, weights[1:])
        fractions = pooled_weights / (pooled_weights + 1)
        # The candidates are the tracklet, the identity in each camera, and the identity over all cameras.
        mixing = np.vstack([np.eye(len(sums)), fractions / fractions.sum()])
        candidates = MeanEmbeddings(mixing @ embeddings, np.vstack([np.diag(weights), pooled_weights]))
        person_count = _POPULATION_FACTOR * len(gallery.members)
        scorer = QueryScorer(self._matcher.appearance_model, index.get_cohort(), person_count)
        log_odds = scorer.score_candidates(self._queries, self._get_levels(scorer), candidates, mixing @ camera_means)
        return log_odds[:, 0], np.maximum(log_odds[:, -1], log_odds[:, :-1].max(1) - _SINGLE_CAMERA_PENALTY)

    def _compute_link_probability(self, tracklet: Tracklet) -> float:
        """A link counts with at least `link_probability` until it is undone, even after its trajectories expire."""
        others = [other for other in self._matcher.gallery.members[tracklet.identity] if other is not tracklet]
        if tracklet.pinned or not others:
            return 1.0
        return max(self._matcher.compute_link_probability(tracklet, others), self._matcher.settings.link_probability)

    def _get_levels(self, scorer: QueryScorer) -> Floats:
        """Return the watches' impostor levels, which are cached until they are old or the index has grown."""
        index, time = self._matcher.gallery.index, self._matcher.time
        is_old = time - self._levels_time > _MAX_LEVEL_AGE_SECONDS
        if is_old or len(index) > _MAX_INDEX_GROWTH * self._levels_index_size:
            self._levels = scorer.compute_impostor_levels(self._queries.embeddings, index.compute_site_mean())
            self._levels_time, self._levels_index_size = time, len(index)
        return self._levels
