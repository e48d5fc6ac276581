"""The log-odds that two clusters of tracklet groups show one person, as a sum of terms."""

from collections.abc import Callable, Iterable
from typing import TypeAlias

import numpy as np
from scipy.sparse import csr_array

from crosscam.common.arrays import Booleans, Floats
from crosscam.linking.snapshot import Snapshot

Clusters: TypeAlias = Floats | csr_array
"""K × N: 1 where a cluster holds a group."""
ClusterScorer = Callable[[Clusters, Clusters], Floats]
"""From K and L clusters to K × L log-odds."""
Term = Callable[[Snapshot], ClusterScorer | None]
"""Prepares one kind of evidence for a snapshot. It returns None if it has none."""
IMPOSSIBLE = -1e4
_MAX_DENSE_COUNT = 96


def build_clusters(is_member: Booleans) -> Clusters:
    """Return the K × N membership matrix in the form that multiplies faster."""
    matrix = np.asarray(is_member, np.float32)
    return matrix if matrix.shape[1] <= _MAX_DENSE_COUNT else csr_array(matrix)


def sum_pairs(values: Floats, first: Clusters, second: Clusters) -> Floats:
    """Sum the N × N `values` over the pairs of groups that each pair of clusters has."""
    return (second @ (first @ values).T).T


def create_sum_scorer(log_odds: Floats) -> ClusterScorer:
    """For evidence that is independent between pairs of groups."""
    values = log_odds.astype(np.float32)
    return lambda first, second: sum_pairs(values, first, second)


def create_mean_scorer(log_odds: Floats, weights: Floats) -> ClusterScorer:
    """For evidence that every pair of groups repeats. A group counts by its element of `weights`."""
    weighted = (log_odds * weights * weights[:, None]).astype(np.float32)
    return lambda first, second: (
        sum_pairs(weighted, first, second) / (np.outer(first @ weights, second @ weights) + 1e-9)
    )


def create_scorer(snapshot: Snapshot, terms: Iterable[Term]) -> ClusterScorer:
    scorers = [scorer for term in terms if (scorer := term(snapshot))]
    return lambda first, second: np.sum([scorer(first, second) for scorer in scorers], axis=0)
