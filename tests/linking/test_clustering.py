import numpy as np
import pytest

from crosscam.linking.clustering import cluster_groups
from crosscam.linking.scorer import IMPOSSIBLE, create_sum_scorer


def cluster_log_odds(log_odds, is_active=None, min_log_odds=0):
    """Cluster by the upper triangle of `log_odds`, and return the N × N matrix of pairs in one cluster."""
    upper = np.triu(np.array(log_odds, float), 1)
    is_active = np.ones(len(upper), bool) if is_active is None else np.array(is_active)
    labels = cluster_groups(create_sum_scorer(upper + upper.T), is_active, min_log_odds)
    return labels[:, None] == labels


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("count", [1, 12, 110])
def test_clusters_are_deterministic_locally_optimal_and_without_forbidden_pair(seed, count):
    random = np.random.default_rng(seed)
    upper = np.triu(np.where(random.random((count, count)) < 0.1, IMPOSSIBLE, random.normal(1, 4, (count, count))), 1)
    log_odds, is_same_cluster = upper + upper.T, cluster_log_odds(upper)
    assert (is_same_cluster == cluster_log_odds(upper)).all()
    assert not (is_same_cluster & (log_odds == IMPOSSIBLE)).any()
    merge_gains = is_same_cluster @ log_odds @ is_same_cluster
    assert (merge_gains[~is_same_cluster] <= 1e-2).all()


@pytest.mark.parametrize("count", [20, 110])
def test_noisy_partition_is_recovered(count):
    random = np.random.default_rng(0)
    people = random.permutation(count) // 5
    expected = people[:, None] == people
    assert (cluster_log_odds(np.where(expected, 3, -3) + random.normal(0, 1.5, expected.shape)) == expected).all()


@pytest.mark.parametrize(("log_odds", "expected"), [(1.9, False), (2.1, True)])
def test_merge_needs_min_log_odds(log_odds, expected):
    assert cluster_log_odds([[0, log_odds], [0, 0]], min_log_odds=2)[0, 1] == expected


@pytest.mark.parametrize(("is_active", "expected"), [([False, False], False), ([False, True], True)])
def test_merge_needs_active_group(is_active, expected):
    assert cluster_log_odds([[0, 9], [0, 0]], is_active)[0, 1] == expected


def test_move_corrects_greedy_merge():
    log_odds = [[0, 10, 7, 7], [0, 0, -20, -20], [0, 0, 0, 8], [0, 0, 0, 0]]
    assert cluster_log_odds(log_odds)[0].tolist() == [True, False, True, True]
