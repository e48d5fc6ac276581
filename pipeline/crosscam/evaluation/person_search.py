"""The PRW benchmark: detect people in every test frame, embed the boxes, and search among them."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from crosscam.common.arrays import Floats, Integers, Pixels
from crosscam.config.site import DetectorSettings
from crosscam.datasets.prw import FrameBoxes, PrwDataset
from crosscam.datasets.reid_dataset import ReidDataset
from crosscam.detection.detections import Detections
from crosscam.detection.detector import Detector
from crosscam.detection.models import load_detector
from crosscam.embedding.crop_sampler import crop_image
from crosscam.errors import CrosscamError
from crosscam.evaluation.extraction import FeatureExtractor, ProgressCallback, extract_features
from crosscam.evaluation.retrieval import RetrievalScores
from crosscam.evaluation.search_scores import score_search
from crosscam.inference.device import Device
from crosscam.reranking.choices import Reranking
from crosscam.reranking.rerank import iterate_distance_blocks

DETECTIONS_PER_FRAME = (3, 5, 10)
PRIMARY_GALLERY = "5_per_frame"
_MIN_DETECTION_SCORE = 0.001  # 10 boxes a frame need scores far below a site's `min_score`
_FRAME_BATCH_SIZE = 8


@dataclass(frozen=True)
class SearchResult:
    scores: RetrievalScores
    gallery_size: int
    threshold: float | None
    """The lowest detection score in the gallery; None for the labelled boxes."""

    def to_dict(self) -> dict[str, float]:
        threshold = {} if self.threshold is None else {"threshold": round(self.threshold, 4)}
        return {"gallery": self.gallery_size, **threshold, **self.scores.figures()}


def load_prw_detector(model: str | None, device: Device, quantise: bool) -> Detector:
    """Load a detector with a site's default settings, except that it keeps low-scoring boxes."""
    overrides = {"model": model} if model else {}
    return load_detector(DetectorSettings(min_score=_MIN_DETECTION_SCORE, quantise=quantise, **overrides), device)


def run_prw(
    dataset: PrwDataset,
    detector: Detector,
    extractor: FeatureExtractor,
    reranking: Reranking,
    report_progress: ProgressCallback,
) -> dict[str, SearchResult]:
    """Return a result for each of `DETECTIONS_PER_FRAME`, and one for the labelled boxes."""
    detections, scores = _detect_top_boxes(dataset, detector, report_progress)
    box_sets = dataset.queries.boxes, detections, dataset.ground_truth.boxes
    boxes = FrameBoxes(
        np.concatenate([box_set[0] for box_set in box_sets]), np.concatenate([box_set[1] for box_set in box_sets])
    )
    vectors, vector_rows = _embed_boxes(dataset, boxes, extractor, report_progress)
    query_count, results = len(dataset.queries.identities), {}
    galleries: dict[str, tuple[Integers, float | None]] = {}
    for detections_per_frame in DETECTIONS_PER_FRAME:
        kept_scores = scores[: detections_per_frame * dataset.test_frame_count]
        galleries[f"{detections_per_frame}_per_frame"] = (
            query_count + np.arange(len(kept_scores)),
            float(kept_scores[-1]),
        )
    galleries["ground_truth"] = np.arange(query_count + len(scores), len(boxes.frame_indices)), None
    for name, (rows, threshold) in galleries.items():
        blocks = iterate_distance_blocks(vectors[vector_rows[np.r_[:query_count, rows]]], query_count, reranking)
        results[name] = SearchResult(
            score_search(blocks, dataset.queries, boxes.select_rows(rows), dataset.ground_truth), len(rows), threshold
        )
        report_progress("Ranking", len(results), len(galleries))
    return results


def _detect_top_boxes(
    dataset: PrwDataset, detector: Detector, report_progress: ProgressCallback
) -> tuple[FrameBoxes, Floats]:
    """Return boxes and scores in descending order of score over all frames, so that a threshold selects a prefix."""
    detections: list[Detections] = []
    for start in range(0, dataset.test_frame_count, _FRAME_BATCH_SIZE):
        names = dataset.frame_names[start : min(start + _FRAME_BATCH_SIZE, dataset.test_frame_count)]
        detections += detector.detect_images([dataset.files.read_image(name) for name in names])
        report_progress("Detecting", len(detections), dataset.test_frame_count)
    scores = np.concatenate([frame_detections.scores for frame_detections in detections])
    if len(scores) == 0:
        raise CrosscamError(f"{dataset.files.path}: the detector finds no person in the test frames")
    frame_indices = np.repeat(
        np.arange(len(detections)), [len(frame_detections.scores) for frame_detections in detections]
    )
    order = np.argsort(-scores, kind="stable")[: max(DETECTIONS_PER_FRAME) * dataset.test_frame_count]
    return FrameBoxes(
        frame_indices, np.vstack([frame_detections.boxes for frame_detections in detections])
    ).select_rows(order), scores[order]


def _embed_boxes(
    dataset: PrwDataset, boxes: FrameBoxes, extractor: FeatureExtractor, report_progress: ProgressCallback
) -> tuple[Floats, Integers]:
    """Return the embeddings, and each box's row among them. They are in frame order, so each frame is decoded once."""
    order = np.argsort(boxes.frame_indices, kind="stable")
    placeholder_labels = np.zeros(len(order), int)
    crops = ReidDataset(_BoxImageSource(dataset, boxes), list(map(str, order)), placeholder_labels, placeholder_labels)
    return extract_features([crops], extractor, report_progress).vectors, np.argsort(order)


class _BoxImageSource:
    """The crops of `boxes`, each named by its row index. Only the most recent frame is cached."""

    def __init__(self, dataset: PrwDataset, boxes: FrameBoxes) -> None:
        self.path, self._frame_names, self._boxes = dataset.files.path, dataset.frame_names, boxes
        self._read_frame = lru_cache(1)(dataset.files.read_image)

    def read_image(self, name: str) -> Pixels:
        """Crop the part of the box that is inside the frame, with a minimum size of one pixel."""
        image, corners = (
            self._read_frame(self._frame_names[self._boxes.frame_indices[int(name)]]),
            self._boxes.corners[int(name)],
        )
        start = corners[:2].clip(0, np.array(image.shape[1::-1]) - 1)
        return crop_image(image, np.concatenate([start, np.maximum(corners[2:], start + 1)])).copy()
