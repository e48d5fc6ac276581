"""Parity of the sparse re-rankers with dense implementations of the papers' equations."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crosscam.errors import CrosscamError
from crosscam.reranking import neighbours
from crosscam.reranking.choices import Reranking
from crosscam.reranking.ecn import EcnParameters, ecn_pair_distances
from crosscam.reranking.neighbours import find_nearest_neighbours
from crosscam.reranking.reciprocal import KReciprocal
from crosscam.reranking.rerank import iterate_distance_blocks

deterministic_settings = settings(max_examples=40, deadline=None, derandomize=True)
parameter_strategy = st.builds(EcnParameters, t=st.integers(1, 4), q=st.integers(0, 8), k=st.integers(1, 25))


@st.composite
def draw_features(draw, min_size=2):
    """Draw unit vectors with four entries of ±½. Their cosines are exact, so ties and duplicates are frequent."""
    size, dimensions = draw(st.integers(min_size, 40)), draw(st.integers(4, 9))
    generator = np.random.default_rng(draw(st.integers(0, 999)))
    signs = generator.choice([-0.5, 0.5], (size, dimensions)) * (np.arange(dimensions) < 4)
    return generator.permuted(signs, axis=1)[generator.integers(size, size=size)]


def compute_rank_lists(features):
    cosine = 1 - features @ features.T
    return [sorted(range(len(features)), key=lambda j: (j != i, cosine[i, j], j)) for i in range(len(features))]


def compute_dense_rank_list(features, k):
    weights = np.array(
        [[max(k + 1 - (order.index(b) + 1), 0) for b in range(len(features))] for order in compute_rank_lists(features)]
    )
    similarity = weights @ weights.T
    return 1 - similarity / similarity.max()


def compute_dense_ecn(features, distance, t, q):
    rank_lists = compute_rank_lists(features)
    sets = [
        order[1 : t + 1]
        + [second_neighbour for neighbour in order[1 : t + 1] for second_neighbour in rank_lists[neighbour][1 : q + 1]]
        for order in rank_lists
    ]
    items = range(len(features))
    sums = [[distance[sets[p], g].sum() + distance[sets[g], p].sum() for g in items] for p in items]
    return np.array(sums) / (2 * len(sets[0]))


def compute_dense_k_reciprocal(features, k1, k2, original_weight):
    rank_lists, original = compute_rank_lists(features), 1 - features @ features.T
    original /= np.maximum(original.max(1, keepdims=True), 1e-6)

    def find_reciprocal_set(item, k):
        return {other for other in rank_lists[item][: k + 1] if item in rank_lists[other][: k + 1]}

    codes = np.zeros_like(original)
    for item in range(len(features)):
        reciprocal_set = find_reciprocal_set(item, k1)
        half_size_sets = (find_reciprocal_set(member, round(k1 / 2)) for member in reciprocal_set)
        members = list(
            reciprocal_set.union(
                *(
                    half_size_set
                    for half_size_set in half_size_sets
                    if 3 * len(half_size_set & reciprocal_set) > 2 * len(half_size_set)
                )
            )
        )
        codes[item, members] = np.exp(-original[item, members]) / np.exp(-original[item, members]).sum()
    codes = np.array([codes[order[:k2]].mean(0) for order in rank_lists])
    jaccard = 1 - np.minimum(codes[:, None], codes).sum(2) / np.maximum(codes[:, None], codes).sum(2)
    return (1 - original_weight) * jaccard + original_weight * original


def rerank_second_half(features, method, parameters=None):
    query_count = len(features) // 2
    return np.vstack(list(iterate_distance_blocks(features, query_count, method, parameters))), np.s_[
        :query_count, query_count:
    ]


def list_all_pairs(size):
    return np.indices((size, size)).reshape(2, -1).T


@deterministic_settings
@given(draw_features(min_size=1), st.integers(1, 45))
def test_neighbours_start_with_item_and_break_ties_by_index(features, count):
    assert find_nearest_neighbours(features, count).tolist() == [
        order[:count] for order in compute_rank_lists(features)
    ]


@deterministic_settings
@given(draw_features(), parameter_strategy)
def test_pair_distances_follow_equations_one_to_four(features, parameters):
    expected = compute_dense_ecn(features, compute_dense_rank_list(features, parameters.k), parameters.t, parameters.q)
    np.testing.assert_allclose(
        ecn_pair_distances(features, list_all_pairs(len(features)), parameters), expected.ravel(), atol=1e-6
    )


@deterministic_settings
@given(draw_features(), parameter_strategy, st.sampled_from([Reranking.ecn, Reranking.rank_list]))
def test_gallery_is_ranked_by_list_distance_then_cosine(features, parameters, method):
    expected = compute_dense_rank_list(features, parameters.k)
    if method is Reranking.ecn:
        expected = compute_dense_ecn(features, expected, parameters.t, parameters.q)
    actual, matrix_slice = rerank_second_half(features, method, parameters)
    order = np.lexsort(((1 - features @ features.T)[matrix_slice], expected[matrix_slice].round(10)))
    assert np.array_equal(np.argsort(actual, kind="stable"), order)


@deterministic_settings
@given(draw_features(), parameter_strategy)
def test_original_distance_ecn_follows_equation_three(features, parameters):
    actual, matrix_slice = rerank_second_half(features, Reranking.ecn_distance, parameters)
    np.testing.assert_allclose(
        actual,
        compute_dense_ecn(features, 1 - features @ features.T, parameters.t, parameters.q)[matrix_slice],
        atol=1e-5,
    )


@deterministic_settings
@given(draw_features(), st.integers(1, 20), st.integers(1, 6))
def test_k_reciprocal_matches_dense_implementation(features, k1, k2):
    actual = KReciprocal(features, k1, k2).compute_rows(slice(None))
    np.testing.assert_allclose(actual, compute_dense_k_reciprocal(features, k1, k2, 0.3), atol=1e-5)


@pytest.mark.parametrize("method", Reranking)
def test_small_blocks_preserve_distances_and_bound_memory(method, monkeypatch):
    features = np.random.default_rng(0).normal(size=(2000, 4)).astype(np.float32)
    expected = np.vstack(list(iterate_distance_blocks(features, 70, method)))
    monkeypatch.setattr(neighbours, "_BLOCK_VALUES", 1)
    tracemalloc.start()
    blocks = list(iterate_distance_blocks(features, 70, method))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(blocks) == 3
    assert peak_bytes < 4 * len(features) ** 2 / 2
    np.testing.assert_allclose(np.vstack(blocks), expected, atol=1e-5)


@pytest.mark.parametrize("identity_count", [2, 3, 30])
def test_scaled_parameters_separate_identities_with_four_tracklets(identity_count):
    identities = np.arange(identity_count).repeat(4)
    features = np.eye(identity_count)[identities] + np.random.default_rng(0).normal(
        0, 0.03, (len(identities), identity_count)
    )
    pairs = list_all_pairs(len(features))
    distances = ecn_pair_distances(features, pairs, EcnParameters.for_pool(len(features)))
    is_same_identity = np.equal(*identities[pairs.T])
    assert distances[is_same_identity].max() < distances[~is_same_identity].min() <= 1


def test_for_pool_caps_parameters_for_large_pool():
    assert EcnParameters.for_pool(3354) == EcnParameters(t=2, q=3, k=8)


def test_pair_distances_accept_single_item_and_empty_input():
    assert ecn_pair_distances(np.ones((1, 3)), [[0, 0]], EcnParameters.for_pool(1)).tolist() == [0]
    assert len(ecn_pair_distances(np.ones((0, 3)), [], EcnParameters.for_pool(0))) == 0


@pytest.mark.parametrize(
    ("features", "pairs", "expected_message"),
    [([[1, np.nan]] * 2, [[0, 1]], "NaN"), (np.eye(2), [[0, 2]], "pool of 2"), (np.eye(2), [[-1, 0]], "pool of 2")],
)
def test_pair_distances_reject_invalid_input(features, pairs, expected_message):
    with pytest.raises(CrosscamError, match=expected_message):
        ecn_pair_distances(features, pairs, EcnParameters())
