"""Tuning of springs, patch weights and the fusion, on rounds of n × n costs with the matches on the diagonal."""

import numpy as np

from crosscam.common.arrays import Floats, Integers
from crosscam.reranking.dpml.clusters import count_closer_impostors
from crosscam.reranking.dpml.model import Fusion

SPRING_GRID = np.array([np.inf, 1 / 2, 1 / 4, 1 / 8, 1 / 16, 1 / 32, 1 / 64, 0], np.float32)
"""Spring constants from rigid to free, in units of a patch's mean cost between different identities."""
_SVM_TRADE_OFF = 0.03
_PATCH_WEIGHT_GRID = np.linspace(0, 1, 21)


def search_springs(costs: Floats, region_indices: Integers) -> Integers:
    """Return each location's index into the spring grid (section 4.3), from springs × K × rounds × n × n `costs`.

    Every pair of constants for the two regions is scored with w = 1. The paper takes the pair with the best rank-1
    rate, which among 64 pairs is partly noise. This takes the stiffest pair within one standard error of the best.
    """
    first, second = (
        np.stack([spring_costs[region_indices == region].sum(0) for spring_costs in costs]) for region in (0, 1)
    )
    is_correct = np.stack([count_closer_impostors(first_costs + second) == 0 for first_costs in first]).reshape(
        len(costs) ** 2, -1
    )
    correct_counts = is_correct.sum(1)
    standard_errors = np.sqrt(
        np.sum(is_correct != is_correct[correct_counts.argmax()], axis=1)
    )  # of a difference of paired counts
    grid_indices = (
        np.indices((len(costs), len(costs))).reshape(2, -1).T[correct_counts + standard_errors >= correct_counts.max()]
    )
    return grid_indices[grid_indices.sum(1).argmin()][region_indices]


def learn_weights(costs: Floats) -> Floats:
    """Fit w of equation 9 to K × rounds × n × n `costs`, so that Ψ(i, z) exceeds Ψ(i, j) by a margin in each triplet.

    A structural SVM whose loss counts swapped triplets has the same optimum as a linear SVM on their differences
    (Joachims, KDD 2006), which is solved here. Negative weights are set to zero, so that Ψ remains a dissimilarity.
    """
    from sklearn.svm import LinearSVC  # only fitting needs scikit-learn

    location_count, query_count = len(costs), costs.shape[-1]
    match_costs = np.diagonal(costs, axis1=2, axis2=3)[..., None]
    margins = (costs - match_costs)[..., ~np.eye(query_count, dtype=bool)].reshape(location_count, -1).T
    signs = np.resize([1, -1], len(margins))  # the solver needs two classes; negation is equivalent
    svm = LinearSVC(C=_SVM_TRADE_OFF / len(margins), fit_intercept=False, dual=False)
    weights = np.maximum(svm.fit(margins * signs[:, None] / (margins.std() or 1), signs).coef_[0], 0)
    weights = weights if weights.any() else np.ones(location_count)
    return (weights / weights.sum()).astype(np.float32)


def learn_fusion(cosine_distances: Floats, patch_distances: Floats, patch_weight: float | None) -> Fusion:
    """Map the mean patch distances of matches and of impostors onto those of the cosine distance.

    Both arrays are rounds × n × n. If `patch_weight` is None, the weight that ranks best is selected.
    """
    is_match = np.broadcast_to(np.eye(cosine_distances.shape[-1], dtype=bool), cosine_distances.shape)
    cosine_gap, patch_gap = (
        max(float(distances[~is_match].mean() - distances[is_match].mean()), 1e-6)
        for distances in (cosine_distances, patch_distances)
    )
    scale = cosine_gap / patch_gap
    offset = float(cosine_distances[is_match].mean() - scale * patch_distances[is_match].mean())
    fusions = [
        Fusion(float(weight), scale, offset)
        for weight in (_PATCH_WEIGHT_GRID if patch_weight is None else [patch_weight])
    ]
    # The logarithm of the rank emphasises the first ranks, and varies less between samples than the rank-1 rate.
    losses = np.array(
        [np.log1p(count_closer_impostors(fusion(cosine_distances, patch_distances))).mean() for fusion in fusions]
    )
    best_indices = np.flatnonzero(losses == losses.min())
    return fusions[best_indices[len(best_indices) // 2]]
