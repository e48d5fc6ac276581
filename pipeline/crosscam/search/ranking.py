"""Ranking appearances for a query: candidates from the index, exact scores, then ECN and DPML re-ranking."""

import time
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from crosscam.archive.database import Archive
from crosscam.archive.people import ArchivedAppearance, find_appearance
from crosscam.archive.search_queries import get_latest_storage_time, list_candidates, read_encoded_patches
from crosscam.archive.vectors import decode_patches, decode_vectors
from crosscam.common.arrays import Floats, Integers, l2_normalise
from crosscam.config.site import Site
from crosscam.linking.appearance_model import compute_crowding, load_appearance_model
from crosscam.linking.query_scorer import MeanEmbeddings
from crosscam.linking.terms.appearance import build_ecn_features
from crosscam.reranking.dpml.model import PatchModel
from crosscam.search.index import SearchFilter, VectorIndex
from crosscam.search.site_statistics import SiteStatistics

MAX_RESULTS = 200
DEFAULT_CANDIDATE_COUNT = 1500
_RERANKED_COUNT = 30
_UNFILTERED_CANDIDATE_COUNT = 100
_IDENTITY_WEIGHT = 0.6
"""The weight of the identity's highest log-odds in the log-odds of each of its appearances."""


@dataclass(frozen=True)
class Query:
    embedding: Floats
    """The mean over the query images."""
    patches: Floats | None
    """The patches of the first query image."""
    image_count: int = 1
    identity: int | None = None
    """The identity that the images were taken from. The matcher has linked its appearances, so they are likely."""


@dataclass(frozen=True)
class Match:
    appearance: ArchivedAppearance
    score: float
    """The probability that the appearance shows the person. It orders the results."""
    is_likely: bool
    """Whether `score` reaches `alerts.watch_probability`."""

    def to_dict(self) -> dict[str, object]:
        return {**self.appearance.to_dict(), "score": self.score, "likely": self.is_likely}


@dataclass(frozen=True)
class _Candidates:
    """One row per appearance, aggregated from those of its tracklets that are candidates."""

    tracklet_ids: Integers
    """The tracklet of highest weight in each appearance."""
    embeddings: Floats
    camera_means: Floats
    identities: Integers
    log_odds: Floats

    def select_rows(self, rows: Integers) -> "_Candidates":
        return _Candidates(
            self.tracklet_ids[rows],
            self.embeddings[rows],
            self.camera_means[rows],
            self.identities[rows],
            self.log_odds[rows],
        )


class Searcher:
    def __init__(self, archive: Archive, site: Site, embedder: str, patch_model: PatchModel | None) -> None:
        self.index = VectorIndex(archive)
        self._archive, self._site, self._embedder, self._patch_model = archive, site, embedder, patch_model
        self._model = load_appearance_model(site.embedder)
        self._statistics = SiteStatistics(archive, embedder, self._model)

    def refresh(self) -> None:
        """Update the index and the site's statistics. A service calls this between searches to reduce their latency."""
        self.index.refresh()
        self._statistics.refresh(self.index.cameras)

    def search(
        self,
        query: Query,
        search_filter: SearchFilter,
        result_count: int,
        candidate_count: int = DEFAULT_CANDIDATE_COUNT,
    ) -> list[Match]:
        self.index.refresh()
        self._statistics.refresh(self.index.cameras, reloads_outdated=False)
        unfiltered_ids = None
        if search_filter != SearchFilter():
            unfiltered_ids = self.index.find_candidates(query.embedding, SearchFilter(), _UNFILTERED_CANDIDATE_COUNT)
        tracklet_ids = self.index.find_candidates(query.embedding, search_filter, candidate_count)
        return self.rank_candidates(query, tracklet_ids, result_count, unfiltered_ids)

    def rank_candidates(
        self, query: Query, tracklet_ids: Integers, result_count: int, unfiltered_ids: Integers | None = None
    ) -> list[Match]:
        """Return the best `result_count` appearances among `tracklet_ids`, best first.

        Each score is blended with the highest of its identity. `unfiltered_ids` are tracklets that count towards
        that maximum but are not results.
        """
        candidates = self._load_candidates(query, tracklet_ids)
        if candidates is None:
            return []
        unfiltered = None if unfiltered_ids is None else self._load_candidates(query, unfiltered_ids)
        log_odds = _blend_identity_log_odds(candidates, unfiltered)
        order = np.argsort(-log_odds, kind="stable")
        candidates, log_odds = candidates.select_rows(order), log_odds[order]
        reranked = candidates.select_rows(np.arange(min(_RERANKED_COUNT, len(order))))
        adjustments = self._compute_ecn_term(query, reranked) + self._compute_dpml_term(query, reranked)
        log_odds += np.pad(adjustments, (0, len(order) - len(adjustments)), "minimum")
        return self._create_matches(query, candidates, log_odds, result_count)

    def _create_matches(
        self, query: Query, candidates: _Candidates, log_odds: Floats, result_count: int
    ) -> list[Match]:
        """Sort by the log-odds that also give `score` and `is_likely`, so that likely matches come first."""
        min_log_odds = logit(self._site.alerts.watch_probability)
        min_linked_log_odds = max(min_log_odds, logit(self._site.matcher.link_probability))
        log_odds = np.maximum(log_odds, np.where(candidates.identities == query.identity, min_linked_log_odds, -np.inf))
        matches = []
        for row in np.argsort(-log_odds, kind="stable")[:result_count]:
            if appearance := find_appearance(self._archive, int(candidates.tracklet_ids[row])):
                score = round(float(expit(log_odds[row])), 6)
                matches.append(Match(appearance, score, is_likely=bool(log_odds[row] >= min_log_odds)))
        return matches

    def _load_candidates(self, query: Query, tracklet_ids: Integers) -> _Candidates | None:
        # Expired rows are excluded in case no archiver is running to delete them. The latest storage time bounds
        # `now`, so that a clock that was set forward does not exclude every row.
        now = min(time.time(), get_latest_storage_time(self._archive) or 0)
        min_storage_time = now - 86_400 * self._site.archive.days
        rows = list_candidates(self._archive, tracklet_ids.tolist(), self._embedder, min_storage_time)
        if not rows:
            return None
        rows.sort(reverse=True)  # groups them by appearance, highest weight first
        starts = [index for index, row in enumerate(rows) if not index or row[:4] != rows[index - 1][:4]]
        first_rows = [rows[start] for start in starts]
        weights = np.array([row.weight for row in rows], np.float32)[:, None]
        embeddings = decode_vectors((row.embedding for row in rows), len(rows))
        totals = np.add.reduceat(weights, starts)
        embeddings = np.add.reduceat(weights * embeddings, starts) / totals
        camera_means = self._statistics.get_camera_means([row.camera for row in first_rows], embeddings.shape[1])
        queries = MeanEmbeddings.from_queries(query.embedding[None], np.array([query.image_count]))
        return _Candidates(
            tracklet_ids=np.array([row.tracklet_id for row in first_rows]),
            embeddings=embeddings,
            camera_means=camera_means,
            identities=np.array([row.identity for row in first_rows]),
            log_odds=self._statistics.score_query(queries, MeanEmbeddings(embeddings, totals), camera_means),
        )

    def _compute_ecn_term(self, query: Query, candidates: _Candidates) -> Floats:
        """Return each candidate's ECN log-odds, within the pool of the query and the candidates."""
        means, cohort = candidates.camera_means, self._statistics.get_cohort()
        pool = l2_normalise(np.vstack([query.embedding - means.mean(0), candidates.embeddings - means]))
        features = np.array([feature[0, 1:] for feature in build_ecn_features(pool, len(pool), cohort)])
        return compute_crowding(len(cohort)) * (self._model.ecn @ features)

    def _compute_dpml_term(self, query: Query, candidates: _Candidates) -> Floats:
        """Return how much the patches reduce each candidate's cosine distance, as log-odds that are centred on zero."""
        term, model = np.zeros(len(candidates.tracklet_ids), np.float32), self._patch_model
        if model is None or query.patches is None:
            return term
        patches_by_row = {
            row: patches
            for row, tracklet_id in enumerate(candidates.tracklet_ids.tolist())
            if (patches := decode_patches(read_encoded_patches(self._archive, tracklet_id), model)) is not None
        }
        if rows := list(patches_by_row):
            patch_distances = model.distance_matrix(query.patches[None], np.array(list(patches_by_row.values())))[0]
            cosine_distances = 1 - l2_normalise(candidates.embeddings[rows]) @ l2_normalise(query.embedding)
            reductions = cosine_distances - model.fuse(cosine_distances, patch_distances)
            term[rows] = self._model.dpml[0] * (reductions - reductions.mean())
        return term


def _blend_identity_log_odds(candidates: _Candidates, unfiltered: _Candidates | None) -> Floats:
    maxima: dict[int, float] = {}
    for group in filter(None, (candidates, unfiltered)):
        for identity, log_odds in zip(group.identities.tolist(), group.log_odds.tolist(), strict=True):
            maxima[identity] = max(log_odds, maxima.get(identity, log_odds))
    identity_log_odds = np.array([maxima[identity] for identity in candidates.identities.tolist()])
    return candidates.log_odds + _IDENTITY_WEIGHT * (identity_log_odds - candidates.log_odds)
