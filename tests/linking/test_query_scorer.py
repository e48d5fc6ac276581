import numpy as np
import pytest

from crosscam.common.arrays import l2_normalise
from crosscam.linking.query_scorer import MeanEmbeddings, QueryScorer
from linking.replays import create_matcher
from people import create_embedding

MODEL = create_matcher().appearance_model


def score_query(camera_bias=0, person_count=10, candidate_weight=4):
    """Return the log-odds of one image of person 1 against candidates that show persons 1 and 2."""
    camera_means = np.zeros((2, 256)) + camera_bias
    query = l2_normalise(create_embedding(1) + 0.4 * create_embedding(9)) + camera_means[:1]
    embeddings = np.array([create_embedding(1), create_embedding(2)]) + camera_means
    candidates = MeanEmbeddings(embeddings, np.full((2, 1), candidate_weight))
    scorer = QueryScorer(MODEL, np.zeros((0, 256)), person_count)
    return scorer.score_candidates(
        MeanEmbeddings.from_queries(query, np.ones(1)), np.zeros(1), candidates, camera_means
    )[0]


def test_query_matches_only_its_person_despite_camera_bias():
    assert score_query()[0] > 0 > score_query()[1]
    assert score_query(camera_bias=2 * create_embedding(77)) == pytest.approx(score_query(), abs=1e-3)


def test_query_score_falls_with_more_people_or_poorer_candidate():
    assert score_query(person_count=5000)[0] < score_query()[0] - 1
    assert score_query(candidate_weight=0.05)[0] < score_query()[0] - 1
