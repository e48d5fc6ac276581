"""Evidence from appearance: the embedding, the gallery's impostors, ECN and DPML."""

import numpy as np

from crosscam.common.arrays import Floats, l2_normalise
from crosscam.linking.appearance_model import (
    AppearanceModel,
    compute_crowding,
    compute_impostor_levels,
    compute_reliabilities,
)
from crosscam.linking.scorer import Clusters, ClusterScorer, create_mean_scorer, sum_pairs
from crosscam.linking.snapshot import Snapshot
from crosscam.reranking.dpml.model import PatchModel
from crosscam.reranking.ecn import EcnParameters, RankListEcn

DPML_LOG_RATIOS = (1.0, 9.0)
"""Patches are compared where the embedding's log-likelihood ratio is in this range. Outside it they change nothing."""
_MAX_DPML_PAIR_COUNT = 32
_CLOSE_MARGIN = 0.3
"""A close neighbour is this much more similar than the impostor level."""
_MIN_ECN_SIMILARITY = 0.3
"""ECN replaces part of the cosine's evidence. Below this, that would turn into evidence for a match."""


def score_embeddings(model: AppearanceModel, snapshot: Snapshot) -> ClusterScorer:
    """Compare the clusters' pooled embeddings. More crops, better crops and more cameras make a similarity surer.

    An operator can join views that do not look alike, so a match with a pinned group in any one camera also counts.
    """
    gram = snapshot.sums @ snapshot.sums.T

    def describe_clusters(clusters: Clusters) -> tuple[Floats, Floats]:
        norms = np.sqrt(np.maximum((clusters * (clusters @ gram)).sum(1), 1e-12))
        return norms, compute_reliabilities(clusters @ snapshot.camera_weights)

    def score_clusters(first: Clusters, second: Clusters) -> Floats:
        rows = describe_clusters(first)
        columns = rows if second is first else describe_clusters(second)
        norms, reliabilities = map(np.outer, rows, columns)
        log_ratios = model.score_embeddings(sum_pairs(gram, first, second) / norms, reliabilities)
        for entry in snapshot.pinned_entries:
            is_owner, products = np.arange(len(gram)) == entry.group, snapshot.sums @ entry.unit_embedding
            reliability = compute_reliabilities(np.array([[entry.weight]]))
            for owners, others, described, scores in (
                (first, second, columns, log_ratios),
                (second, first, rows, log_ratios.T),
            ):
                holds_entry = owners @ is_owner > 0
                alone = model.score_embeddings(others @ products / described[0], reliability * described[1])
                scores[holds_entry] = np.maximum(scores[holds_entry], alone)
        return log_ratios

    return score_clusters


def score_impostors(model: AppearanceModel, snapshot: Snapshot) -> ClusterScorer | None:
    """Lower the score of people who resemble many others in the gallery, and raise that of distinctive ones."""
    if not compute_crowding(len(snapshot.cohort)):
        return None
    weights = snapshot.camera_weights.sum(1)
    levels = compute_impostor_levels(l2_normalise(snapshot.sums), snapshot.cohort)
    halves = weights * model.score_impostors(levels, len(snapshot.cohort)) / 2
    return lambda *sides: np.add.outer(*(side @ halves / (side @ weights + 1e-9) for side in sides))


def score_ecn(model: AppearanceModel, snapshot: Snapshot) -> ClusterScorer | None:
    """Raise the score of gallery entries that have their nearest neighbours in common, and lower that of others."""
    if not snapshot.pool or not (crowding := compute_crowding(len(snapshot.cohort))):
        return None
    embeddings, columns = snapshot.pool
    features = build_ecn_features(embeddings, len(columns), snapshot.cohort)
    log_odds = crowding * np.tensordot(model.ecn, features, 1)
    np.fill_diagonal(log_odds, 0)  # an entry's rank list says nothing about its own tracklets
    fractions = np.zeros((len(snapshot.groups), len(columns)), np.float32)
    weights = snapshot.camera_weights.sum(1)
    for group, camera in zip(*np.nonzero(snapshot.camera_weights), strict=True):
        column = columns[snapshot.groups[group].identity, snapshot.cameras[camera]]
        fractions[group, column] = snapshot.camera_weights[group, camera] / weights[group]
    return create_mean_scorer(fractions @ log_odds.astype(np.float32) @ fractions.T, weights)


def build_ecn_features(embeddings: Floats, count: int, cohort: Floats) -> list[Floats]:
    """Return the features of `AppearanceModel.ecn` for all pairs among the first `count` of a pool's embeddings.

    They are scaled by the fraction of those entries that have two close neighbours. Where most people are seen by
    one or two cameras, rank lists hold impostors and say nothing.
    """
    ecn = RankListEcn(embeddings, EcnParameters.for_pool(len(embeddings)))
    compared = embeddings[:count]
    levels = compute_impostor_levels(compared, cohort)
    similarities = compared @ embeddings.T
    recurrence = np.mean((similarities > levels[:, None] + _CLOSE_MARGIN).sum(1) > 2)
    features = (
        1 - ecn.compute_rows(slice(count))[:, :count],
        np.maximum(similarities[:, :count], _MIN_ECN_SIMILARITY),
        np.add.outer(levels, levels) / 2,
        np.ones((count, count)),
    )
    return [recurrence * feature for feature in features]


def score_dpml(model: AppearanceModel, patch_model: PatchModel, snapshot: Snapshot) -> ClusterScorer | None:
    """Compare the patches of the best crops of different identities, where the embedding leaves doubt."""
    if not snapshot.pool:  # too slow for a new track's first decision
        return None
    unit_embeddings, reliabilities = l2_normalise(snapshot.sums), compute_reliabilities(snapshot.camera_weights)
    log_ratios = model.score_embeddings(unit_embeddings @ unit_embeddings.T, np.outer(reliabilities, reliabilities))
    identities, is_active = np.array([(group.identity, group.is_active) for group in snapshot.groups]).T
    has_patches = np.array([exemplar.patches is not None for exemplar in snapshot.exemplars])
    is_doubtful = (DPML_LOG_RATIOS[0] < log_ratios) & (log_ratios < DPML_LOG_RATIOS[1])
    is_doubtful &= (identities[:, None] < identities) & np.outer(has_patches, has_patches)
    pairs = np.argwhere(is_doubtful & np.logical_or.outer(is_active, is_active))
    if not len(pairs):
        return None
    pairs = pairs[np.argsort(-log_ratios[tuple(pairs.T)], kind="stable")[:_MAX_DPML_PAIR_COUNT]]
    sides = [[snapshot.exemplars[group] for group in side] for side in pairs.T]
    embeddings = (np.array([exemplar.embedding for exemplar in side]) for side in sides)
    patches = (np.array([exemplar.patches for exemplar in side]) for side in sides)
    log_odds = np.zeros(log_ratios.shape)
    log_odds[tuple(pairs.T)] = np.polyval(model.dpml, compute_patch_gains(patch_model, *embeddings, *patches))
    return create_mean_scorer(log_odds + log_odds.T, snapshot.camera_weights.sum(1))


def compute_patch_gains(
    patch_model: PatchModel, first: Floats, second: Floats, first_patches: Floats, second_patches: Floats
) -> Floats:
    """Return how much closer DPML finds aligned pairs of crops than their embeddings `first` and `second` do."""
    distances = 1 - (first * second).sum(1)
    return distances - patch_model.fuse(distances, patch_model.distances(first_patches, second_patches))
