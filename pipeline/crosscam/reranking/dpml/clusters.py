"""Clustering of the patch locations that share a metric or a spring constant (section 4.2.2)."""

import numpy as np

from crosscam.common.arrays import Floats, Integers
from crosscam.reranking.dpml.kissme import compute_rigid_vectors, compute_squared_distances


def count_closer_impostors(distances: Floats) -> Integers:
    """Count for each query the impostors at least as near as its match, the diagonal of … × n × n `distances`."""
    return np.sum(distances <= np.diagonal(distances, axis1=-2, axis2=-1)[..., None], axis=-1) - 1


def compute_normalised_auc(distances: Floats) -> float:
    """Return nAUC: the area under the CMC curve, as a fraction of its maximum."""
    return 1 - float(count_closer_impostors(distances).mean()) / len(distances)


def compute_metric_aucs(first: Floats, second: Floats, projections: Floats) -> Floats:
    """Return the nAUC of each location's metric when it scores all locations of n positive pairs (figure 8a)."""
    matrices = (
        compute_squared_distances(compute_rigid_vectors(first, projection), compute_rigid_vectors(second, projection))
        for projection in projections
    )
    return np.array([compute_normalised_auc(distances) for distances in matrices])


def cluster_locations(metric_aucs: Floats, region_count: int) -> Integers:
    """Cluster adjacent locations with similar `metric_aucs`, rows × columns, bottom-up (figure 8b)."""
    from sklearn.cluster import AgglomerativeClustering  # only fitting needs scikit-learn
    from sklearn.feature_extraction.image import grid_to_graph

    if region_count >= metric_aucs.size:
        return np.arange(metric_aucs.size)
    clustering = AgglomerativeClustering(region_count, connectivity=grid_to_graph(*metric_aucs.shape))
    return clustering.fit_predict(metric_aucs.reshape(-1, 1))
