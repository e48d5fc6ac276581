"""Correlation clustering: greedy merges of clusters, followed by moves of single groups."""

import numpy as np

from crosscam.common.arrays import Booleans, Floats, Integers
from crosscam.linking.scorer import IMPOSSIBLE, ClusterScorer, build_clusters

_ROUND_FRACTION = 0.4
"""A round merges only pairs that reach this fraction of the best score, so that strong evidence decides first."""
_MAX_MOVE_ROUNDS = 4


def cluster_groups(score: ClusterScorer, is_active: Booleans, min_log_odds: float) -> Integers:
    """Return a cluster label for each group. Two clusters without an active group are never merged."""
    labels = _merge_clusters(score, np.arange(len(is_active)), is_active, min_log_odds)
    for _ in range(_MAX_MOVE_ROUNDS):
        moved = _move_groups(score, labels, is_active, min_log_odds)
        if np.array_equal(moved, labels):
            break
        labels = _merge_clusters(score, moved, is_active, min_log_odds)
    return labels


def score_memberships(score: ClusterScorer, parts: Booleans, clusters: Booleans) -> Floats:
    """Return the log-odds of each row of `parts` against the rest of the same row of `clusters`."""
    return score(build_clusters(parts), build_clusters(clusters & ~parts)).diagonal()


def _merge_clusters(score: ClusterScorer, labels: Integers, is_active: Booleans, min_log_odds: float) -> Integers:
    """In each round, merge the pairs of clusters that are each other's best match.

    A cluster whose best match is in such a pair joins in the same round, if it also matches all others that do.
    """
    while True:
        labels = np.unique(labels, return_inverse=True)[1]
        numbers = np.arange(labels.max() + 1)
        clusters = build_clusters(labels == numbers[:, None])
        has_active = np.bincount(labels, is_active) > 0
        gains = score(clusters, clusters)
        gains = np.minimum(gains, gains.T) - min_log_odds
        gains[~np.logical_or.outer(has_active, has_active) | np.eye(len(numbers), dtype=bool)] = IMPOSSIBLE
        partners, best = gains.argmax(1), gains.max(1)
        if best.max() <= 0:
            return labels
        is_strong = best >= _ROUND_FRACTION * best.max()
        is_mutual = is_strong & (partners[partners] == numbers)
        roots = np.where(is_mutual, np.minimum(numbers, partners), numbers)
        for number in sorted(np.flatnonzero(is_strong & ~is_mutual & is_mutual[partners]), key=lambda one: -best[one]):
            if gains[number, roots == (root := roots[partners[number]])].min() >= _ROUND_FRACTION * best[number]:
                roots[number] = root
        labels = roots[labels]


def _move_groups(score: ClusterScorer, labels: Integers, is_active: Booleans, min_log_odds: float) -> Integers:
    """Move active groups to a better cluster or to a new one, changing each cluster at most once."""
    rows, cluster_count = np.flatnonzero(is_active), labels.max() + 1
    singles, is_member = rows[:, None] == np.arange(len(labels)), labels == np.arange(cluster_count)[:, None]
    rests = is_member[labels[rows]] & ~singles
    scores = score(build_clusters(singles), build_clusters(np.vstack([is_member, rests]))) - min_log_odds
    present = np.where(rests.any(1), scores[:, cluster_count:].diagonal(), 0)
    options = scores[:, :cluster_count]
    options[np.arange(len(rows)), labels[rows]] = 0  # this column stands for a new cluster
    targets, gains = options.argmax(1), options.max(1) - present
    labels, changed = labels.copy(), set[int]()
    for index in np.argsort(-gains, kind="stable")[: (gains > 1e-2).sum()]:
        source, target = labels[rows[index]], targets[index]
        if changed.isdisjoint((source, target)):
            changed |= {source, target}
            labels[rows[index]] = cluster_count + index if target == source else target
    return labels
