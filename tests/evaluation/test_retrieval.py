import numpy as np
import pytest
from sklearn.metrics import average_precision_score

from crosscam.errors import CrosscamError
from crosscam.evaluation.retrieval import Labels, score_distances, score_retrieval


def create_labels(identities, cameras):
    return Labels(np.array(identities), np.array(cameras))


def test_junk_and_same_camera_matches_are_ignored():
    gallery = create_labels([7, -1, 0, 7, 5, 7], [1, 2, 1, 2, 2, 3])
    scores = score_distances([np.arange(6.0)[None]], create_labels([7], [1]), gallery)
    assert scores.figures() == {"mAP": 50, "rank1": 0, "rank5": 100, "rank10": 100, "rank20": 100}


def test_average_precision_agrees_with_scikit_learn():
    generator = np.random.default_rng(0)
    distances, identities = generator.random((5, 200)), generator.integers(5, size=200)
    expected = np.mean([average_precision_score(identities == identity, -distances[identity]) for identity in range(5)])
    scores = score_distances(
        np.array_split(distances, 2), create_labels(range(5), [0] * 5), create_labels(identities, [1] * 200)
    )
    assert scores.mean_average_precision == pytest.approx(100 * expected)


def test_constant_features_rank_match_last():
    scores = score_retrieval(np.ones((1, 4)), [1], [0], np.ones((3, 4)), [1, 2, 3], [1, 1, 1])
    assert scores.cmc[:3].tolist() == [0, 0, 100]


def test_query_without_match_is_excluded():
    scores = score_retrieval(np.eye(2), [1, 2], [0, 0], 5 * np.eye(2), [1, 2], [1, 0])
    assert (scores.query_count, scores.mean_average_precision) == (1, 100)


@pytest.mark.parametrize(
    ("gallery", "expected_message"),
    [
        ((np.eye(2), [1], [1, 1]), "2 gallery features, but gallery identities"),
        ((np.eye(3), [1, 2, 3], [1, 1, 1]), "2 dimensions and gallery features 3"),
        ((np.ones(2), [1, 2], [1, 1]), "gallery features of shape"),
        ((np.ones((0, 2)), [], []), "one gallery item"),
        ((np.eye(2) * np.nan, [1, 2], [1, 1]), "NaN"),
        ((np.eye(2), [1, 2], [0, 0]), "no query has a match"),
    ],
)
def test_score_retrieval_rejects_invalid_input(gallery, expected_message):
    with pytest.raises(CrosscamError, match=expected_message):
        score_retrieval(np.eye(2), [1, 2], [0, 0], *gallery)
