"""mAP and the cumulative matching characteristic (CMC) of cross-camera retrieval."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np

from crosscam.common.arrays import Floats, Integers
from crosscam.errors import CrosscamError
from crosscam.reranking.choices import Reranking
from crosscam.reranking.ecn import EcnParameters
from crosscam.reranking.rerank import iterate_distance_blocks

CMC_RANK_COUNT = 50
DEFAULT_METRICS = ("mAP", "rank1", "rank5", "rank10", "rank20")
JUNK_IDENTITY = -1
"""The identity of a gallery item that is neither a match nor an impostor."""


class Labels(NamedTuple):
    identities: Integers
    cameras: Integers


@dataclass(frozen=True)
class RetrievalScores:
    mean_average_precision: float
    """In percent."""
    cmc: Floats
    """The percentage of queries with a match in the first 1, 2, … `CMC_RANK_COUNT` ranks."""
    query_count: int
    """The number of scored queries, which excludes those without a match in another camera."""

    def get_metric(self, metric: str) -> float:
        """Return `mAP` or `rank<N>`, in percent."""
        if metric == "mAP":
            return self.mean_average_precision
        return float(self.cmc[int(metric.removeprefix("rank")) - 1])

    def figures(self, metrics: Sequence[str] = DEFAULT_METRICS) -> dict[str, float]:
        """Return `metrics` in percent, rounded to two decimals."""
        return {metric: round(self.get_metric(metric), 2) for metric in metrics}


def average_scores(runs: Sequence[RetrievalScores]) -> RetrievalScores:
    precision = float(np.mean([scores.mean_average_precision for scores in runs]))
    return RetrievalScores(precision, np.mean([scores.cmc for scores in runs], axis=0), runs[0].query_count)


def compute_standard_deviations(
    runs: Sequence[RetrievalScores], metrics: Sequence[str] = DEFAULT_METRICS
) -> dict[str, float] | None:
    """Return the sample standard deviation of each metric, in percentage points, or None for a single run."""
    if len(runs) < 2:
        return None
    return {metric: round(float(np.std([run.get_metric(metric) for run in runs], ddof=1)), 2) for metric in metrics}


def score_retrieval(
    query_features: Floats,
    query_identities: Integers,
    query_cameras: Integers,
    gallery_features: Floats,
    gallery_identities: Integers,
    gallery_cameras: Integers,
    reranking: Reranking = Reranking.none,
    parameters: EcnParameters | None = None,
) -> RetrievalScores:
    """Rank the gallery for each query by cosine distance, apply `reranking`, and score the result."""
    features = stack_features(query_features, gallery_features)
    query = validate_labels("query", len(query_features), query_identities, query_cameras)
    gallery = validate_labels("gallery", len(gallery_features), gallery_identities, gallery_cameras)
    blocks = iterate_distance_blocks(features, len(query_features), reranking, parameters)
    return score_distances(blocks, query, gallery)


def stack_features(query_features: Floats, gallery_features: Floats) -> Floats:
    """Validate the shapes, and return the queries followed by the gallery, as float32."""
    for role, features in (("query", query_features), ("gallery", gallery_features)):
        if features.ndim != 2 or features.shape[1] == 0:
            raise CrosscamError(f"expected {role} features of shape (items, dimensions), found {features.shape}")
    if query_features.shape[1] != gallery_features.shape[1]:
        raise CrosscamError(
            f"query features have {query_features.shape[1]} dimensions and gallery features {gallery_features.shape[1]}"
        )
    return np.concatenate([query_features, gallery_features], dtype=np.float32)


def validate_labels(role: str, item_count: int, identities: Integers, cameras: Integers) -> Labels:
    """Check that there is one label for each item. `role`, "query" or "gallery", goes into the error message."""
    labels = Labels(np.asarray(identities), np.asarray(cameras))
    for name, values in labels._asdict().items():
        if values.shape != (item_count,):
            raise CrosscamError(f"{item_count} {role} features, but {role} {name} of shape {values.shape}")
    return labels


def score_distances(blocks: Iterable[Floats], query: Labels, gallery: Labels) -> RetrievalScores:
    """Score consecutive row blocks of the queries × gallery distances by Market-1501's single-query protocol."""
    rows = zip(chain.from_iterable(blocks), *query, strict=True)
    match_ranks = [ranks for row in rows if len(ranks := _rank_cross_camera_matches(*row, gallery))]
    if not match_ranks:
        raise CrosscamError("no query has a match in the gallery under another camera")
    return score_ranks(match_ranks, list(map(len, match_ranks)))


def score_ranks(match_ranks: Sequence[Integers], expected_match_counts: Sequence[int]) -> RetrievalScores:
    """Score the ranks of each query's matches. An expected match without a rank has a precision of zero."""
    precision_sums = np.array([np.sum(np.arange(1, len(ranks) + 1) / ranks) for ranks in match_ranks])
    first_ranks = np.array([ranks[0] if len(ranks) else np.inf for ranks in match_ranks])
    cmc = (first_ranks[:, None] <= np.arange(1, CMC_RANK_COUNT + 1)).mean(0)
    return RetrievalScores(100 * float(np.mean(precision_sums / expected_match_counts)), 100 * cmc, len(match_ranks))


def compute_match_ranks(match_distances: Floats, impostor_distances: Floats) -> Integers:
    """Return the matches' ranks, from 1. A tie counts against the match, so the gallery's order has no effect."""
    closer_distances = np.sort(impostor_distances[impostor_distances <= match_distances.max(initial=-np.inf)])
    impostor_counts = np.searchsorted(closer_distances, np.sort(match_distances), side="right")
    return impostor_counts + np.arange(1, len(match_distances) + 1)


def _rank_cross_camera_matches(distances: Floats, identity: int, camera: int, gallery: Labels) -> Integers:
    is_same_identity = gallery.identities == identity
    match_distances = distances[is_same_identity & (gallery.cameras != camera)]
    if len(match_distances) == 0 or identity == JUNK_IDENTITY:
        return np.empty(0, int)
    return compute_match_ranks(match_distances, distances[~is_same_identity & (gallery.identities != JUNK_IDENTITY)])
