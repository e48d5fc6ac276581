import numpy as np
import pytest

from crosscam import CrosscamError, rerank_distances
from crosscam.reranking.choices import Reranking
from crosscam.reranking.ecn import EcnParameters
from crosscam.reranking.rerank import iterate_distance_blocks

EMBEDDINGS = np.random.default_rng(0).normal(size=(60, 16)).astype(np.float32)


@pytest.mark.parametrize("method", Reranking)
def test_distances_equal_those_of_rerank_command(method, monkeypatch):
    expected = np.vstack(list(iterate_distance_blocks(EMBEDDINGS, 40, method)))
    monkeypatch.setattr("crosscam.reranking.neighbours._BLOCK_VALUES", 1)
    assert rerank_distances(EMBEDDINGS[:40], EMBEDDINGS[40:].tolist(), method.value) == pytest.approx(
        expected, abs=1e-6
    )


def test_ecn_parameters_are_passed_on():
    expected = np.vstack(list(iterate_distance_blocks(EMBEDDINGS, 5, Reranking.ecn, EcnParameters(2, 3, 6))))
    assert np.array_equal(rerank_distances(EMBEDDINGS[:5], EMBEDDINGS[5:], t=2, q=3, k=6), expected)


@pytest.mark.parametrize("person_count", [1, 2, 5])
def test_ecn_ranks_same_person_first_in_small_gallery(person_count):
    queries = EMBEDDINGS[:person_count]
    gallery = queries + 0.1 * EMBEDDINGS[-person_count:]
    assert rerank_distances(queries, gallery).argmin(1).tolist() == list(range(person_count))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"query_embeddings": EMBEDDINGS[0]}, r"query_embeddings must have shape \(N, D\)"),
        ({"gallery_embeddings": EMBEDDINGS[:, :8]}, "16 dimensions, but gallery_embeddings has 8"),
        ({"gallery_embeddings": EMBEDDINGS * np.nan}, "NaN"),
        ({"gallery_embeddings": None}, "array of numbers, got NoneType"),
        ({"method": "best"}, "method must be one of ecn"),
        ({"method": "none", "k": 5}, "k has no effect"),
        ({"k": 2.5}, "k must be an integer"),
        ({"t": 0}, "t ≥ 1"),
    ],
)
def test_invalid_rerank_argument_is_rejected(arguments, message):
    with pytest.raises(CrosscamError, match=message):
        rerank_distances(**{"query_embeddings": EMBEDDINGS, "gallery_embeddings": EMBEDDINGS} | arguments)
