"""mAP and CMC of a search among boxes in whole frames, by PRW's protocol."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import chain

import numpy as np

from crosscam.common.arrays import Floats, Integers
from crosscam.datasets.prw import FrameBoxes, LabelledBoxes
from crosscam.detection.detections import compute_iou_matrix
from crosscam.errors import CrosscamError
from crosscam.evaluation.retrieval import RetrievalScores, compute_match_ranks, score_ranks

_EPSILON = 1e-9  # so that an IoU exactly at the threshold counts


def score_search(
    blocks: Iterable[Floats], queries: LabelledBoxes, gallery: FrameBoxes, ground_truth: LabelledBoxes
) -> RetrievalScores:
    """Score row blocks of the queries × gallery distances. Boxes in a query's own frame are ignored."""
    candidates = _find_candidates(gallery, ground_truth)
    match_ranks, expected_match_counts = [], []
    rows = zip(chain.from_iterable(blocks), queries.identities, queries.boxes.frame_indices, strict=True)
    for distances, identity, query_frame in rows:
        candidates_by_frame = [boxes for frame, boxes in candidates.get(identity, {}).items() if frame != query_frame]
        if not candidates_by_frame:
            continue
        hits = [boxes[distances[boxes].argmin()] for boxes in candidates_by_frame if len(boxes)]
        is_impostor = gallery.frame_indices != query_frame
        is_impostor[hits] = False
        match_ranks.append(compute_match_ranks(distances[hits], distances[is_impostor]))
        expected_match_counts.append(len(candidates_by_frame))
    if not match_ranks:
        raise CrosscamError("no query's person is labelled in another test frame")
    return score_ranks(match_ranks, expected_match_counts)


def _find_candidates(gallery: FrameBoxes, ground_truth: LabelledBoxes) -> dict[int, dict[int, Integers]]:
    """Return, for each known identity and each frame that shows it, the gallery rows with enough IoU to be a hit."""
    candidates = defaultdict[int, dict[int, Integers]](dict)
    for frame, corners, identity in zip(*ground_truth.boxes, ground_truth.identities, strict=True):
        if identity >= 0:
            rows = np.flatnonzero(gallery.frame_indices == frame)
            is_candidate = compute_iou_matrix(corners[None], gallery.corners[rows])[0] + _EPSILON >= _compute_min_iou(
                corners
            )
            candidates[identity].setdefault(frame, rows[is_candidate])
    return candidates


def _compute_min_iou(corners: Floats) -> float:
    """Return 0.5, or less for a small person, so that a box with a margin of 5 pixels on each side is a hit."""
    width, height = corners[2:] - corners[:2]
    return min(0.5, width * height / ((width + 10) * (height + 10)))
