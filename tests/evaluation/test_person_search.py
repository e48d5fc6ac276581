import shutil
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
from scipy.io import savemat

from crosscam.common.dataset_files import DatasetFiles
from crosscam.datasets.prw import FrameBoxes, LabelledBoxes, read_prw
from crosscam.detection.detections import Detections
from crosscam.errors import CrosscamError
from crosscam.evaluation import person_search
from crosscam.evaluation.extraction import FeatureExtractor, Features
from crosscam.evaluation.search_scores import score_search
from crosscam.reranking.choices import Reranking
from evaluation import synthetic_datasets

PERSON_BOX, OTHER_BOX = (0, 0, 100, 200), (500, 0, 600, 200)


def create_boxes(*rows):
    return FrameBoxes(np.array([row[0] for row in rows]), np.array([row[1] for row in rows], float))


def score_query(gallery, frames, person=PERSON_BOX):
    """Score one query whose person is in frame 0 and in `frames`. `gallery` has rows of (frame, box, distance)."""
    query = LabelledBoxes(create_boxes((0, person)), np.array([7]))
    ground_truth = LabelledBoxes(
        create_boxes(*((frame, person) for frame in (0, *frames))), np.full(1 + len(frames), 7)
    )
    scores = score_search([np.array([[row[2] for row in gallery]])], query, create_boxes(*gallery), ground_truth)
    return pytest.approx(scores.mean_average_precision / 100), list(scores.cmc[:3] / 100)


def test_boxes_in_query_frame_are_ignored():
    assert score_query(
        [(0, PERSON_BOX, 0.0), (0, OTHER_BOX, 0.1), (2, PERSON_BOX, 0.2), (1, PERSON_BOX, 0.3)], [1]
    ) == (1 / 2, [0, 1, 1])


def test_nearest_box_is_hit_and_duplicate_is_false_positive():
    gallery = [(1, PERSON_BOX, 0.2), (1, (10, 0, 110, 200), 0.1), (2, PERSON_BOX, 0.3)]
    assert score_query(gallery, [1, 2]) == ((1 / 1 + 2 / 3) / 2, [1, 1, 1])


def test_average_precision_is_scaled_by_detection_recall():
    gallery = [(1, OTHER_BOX, 0.1), (1, PERSON_BOX, 0.2), (2, PERSON_BOX, 0.3), (3, OTHER_BOX, 0.4)]
    assert score_query(gallery, [1, 2, 3, 4]) == ((1 / 2 + 2 / 3) / 2 * 2 / 4, [0, 1, 1])


def test_undetected_person_is_miss():
    assert score_query([(1, OTHER_BOX, 0.1)], [1]) == (0, [0, 0, 0])


def test_tie_ranks_hit_behind_impostor():
    assert score_query([(1, PERSON_BOX, 0.1), (1, OTHER_BOX, 0.1)], [1]) == (1 / 2, [0, 1, 1])


@pytest.mark.parametrize(
    ("person", "detected", "is_hit"),
    [
        (PERSON_BOX, (0, 0, 100, 100), True),
        (PERSON_BOX, (0, 0, 100, 99), False),
        ((0, 0, 10, 20), (0, 0, 10, 7), True),  # 0.35, where 200 / (20 × 30) is enough
        ((0, 0, 10, 20), (0, 0, 10, 6), False),
    ],
)
def test_iou_threshold_is_lower_for_small_person(person, detected, is_hit):
    assert score_query([(1, detected, 0.1)], [1], person)[0] == int(is_hit)


def test_query_without_other_frame_raises_error():
    with pytest.raises(CrosscamError, match="no query's person is labelled in another test frame"):
        score_query([(1, PERSON_BOX, 0.1)], [])


def detect_images(images):
    """Detect, by descending score: the unknown person, identities 1 and 2, false positives, and identity 3.

    A black frame has no detections.
    """
    false_positives = [(40, 0, 44, 4)] * 3
    corners = np.array([(36, 0, 48, 32), (0, 0, 12, 32), (12, 0, 24, 32), *false_positives, (24, 0, 36, 32)], float)
    detected = Detections(corners, np.array([0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3]))
    return [detected.select(np.full(7, image.any())) for image in images]


def extract_mean_colours(crops):
    vectors = [np.concatenate([half.mean((0, 1)) for half in np.array_split(crop, 2)]) - 128 for crop in crops]
    return Features(np.array(vectors, np.float32), np.empty((len(crops), 0), np.float32))


def run_benchmark(path, reranking=Reranking.none):
    detector, extractor = (
        SimpleNamespace(detect_images=detect_images),
        FeatureExtractor("colours", extract_mean_colours),
    )
    return person_search.run_prw(read_prw(DatasetFiles(path)), detector, extractor, reranking, lambda *_: None)


def test_global_threshold_sets_detections_per_frame(tmp_path):
    shutil.make_archive(tmp_path / "PRW", "zip", synthetic_datasets.write_prw(tmp_path / "set" / "PRW").parent)
    results = run_benchmark(tmp_path / "PRW.zip")
    assert {
        name: (result.gallery_size, result.threshold, result.scores.figures()["mAP"])
        for name, result in results.items()
    } == {
        "3_per_frame": (15, 0.6, 66.67),
        "5_per_frame": (25, 0.3, 75.0),  # person 3 is kept in one frame of four
        "10_per_frame": (28, 0.3, 100.0),  # all detections
        "ground_truth": (16, None, 100.0),
    }


def test_each_gallery_is_reranked_separately(tmp_path, monkeypatch):
    ranking_spy = Mock(wraps=person_search.iterate_distance_blocks)
    monkeypatch.setattr(person_search, "iterate_distance_blocks", ranking_spy)
    assert (
        run_benchmark(synthetic_datasets.write_prw(tmp_path), Reranking.ecn)[
            "ground_truth"
        ].scores.mean_average_precision
        == 100
    )
    calls = [(len(features), method) for (features, _, method), _ in ranking_spy.call_args_list]
    assert calls == [(3 + gallery, Reranking.ecn) for gallery in (15, 25, 28, 16)]


@pytest.mark.parametrize(
    ("file_name", "content", "expected_message"),
    [
        ("frame_test.mat", None, "expected PRW's directories 'frames' and 'annotations' .* frame_test.mat is missing"),
        ("frame_test.mat", {"img_index_test": [1, 2]}, "expected 'img_index_test' to hold names"),
        ("frames/c2s1_000001.jpg", None, "expected PRW's frames/c2s1_000001.jpg"),
        ("annotations/c2s1_000001.jpg.mat", None, "expected PRW's annotations/c2s1_000001.jpg.mat"),
        ("annotations/c2s1_000001.jpg.mat", {"other": 1}, "'box_new' or 'anno_file' or 'anno_previous'"),
        ("annotations/c2s1_000001.jpg.mat", {"box_new": [1, 2, 3]}, "expected rows of five numbers"),
        ("query_info.txt", "\n1 0 0 12 c1s1_000001", "line 2: expected 'id x y w h frame'"),
        ("query_info.txt", "1 0 0 12 nan c1s1_000001", "line 1: expected 'id x y w h frame'"),
        ("query_info.txt", "", "found none"),
    ],
)
def test_read_prw_names_expected_layout(tmp_path, file_name, content, expected_message):
    path = synthetic_datasets.write_prw(tmp_path) / file_name
    path.unlink()
    if isinstance(content, dict):
        savemat(path, content)
    elif content is not None:
        path.write_text(content)
    with pytest.raises(CrosscamError, match=expected_message):
        read_prw(DatasetFiles(tmp_path))
