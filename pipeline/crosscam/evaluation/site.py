"""Scoring of multi-camera tracking against ground truth, for the whole site and for each camera."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypedDict

import numpy as np

from crosscam.common.arrays import Floats
from crosscam.common.mot_rows import BOX, FRAME, IDENTITY
from crosscam.detection.detections import compute_iou_matrix
from crosscam.errors import CrosscamError
from crosscam.evaluation.tracking_metrics import (
    ClearCounts,
    FrameIous,
    compute_hota,
    compute_idf1,
    compute_link_scores,
    count_clear_errors,
    match_boxes,
)
from crosscam.export.mot import COUNTED, DISTRACTOR, STATUS, read_ground_truth, read_mot_directory


class TrackingScores(TypedDict):
    """The keys are those of `crosscam eval site --json`. All values but the switch count are in percent."""

    IDF1: float
    HOTA: float
    DetA: float
    AssA: float
    MOTA: float
    identity_switches: int


class SiteScores(TrackingScores):
    """IDF1, HOTA, DetA and AssA treat all cameras as one sequence.

    MOTA and the identity switches sum the errors of the cameras, so that they do not depend on the cameras' order.
    """

    link_precision: float
    link_recall: float
    cameras: dict[str, TrackingScores]
    """Each camera as a sequence of its own."""


def score_directories(truth_directory: Path, result_directory: Path) -> SiteScores:
    """Score MOTChallenge files. Only pedestrians count, and a predicted box on a distractor is ignored."""
    truth = read_mot_directory(truth_directory, read_file=read_ground_truth)
    result = read_mot_directory(result_directory, truth)
    return score_site(
        {camera: table[table[:, STATUS] == COUNTED] for camera, table in truth.items()},
        {camera: _remove_distractor_matches(truth[camera], table) for camera, table in result.items()},
    )


def score_site(truth: Mapping[str, Floats], result: Mapping[str, Floats]) -> SiteScores:
    """Score `result` against `truth`. Both map each camera's name to a table of boxes."""
    if not any(map(len, truth.values())):
        raise CrosscamError("the ground truth holds no boxes")
    frames = list(iterate_frame_ious(truth, result))
    camera_scores, camera_counts = {}, []
    for camera_index, camera in enumerate(truth):
        camera_frames = [frame for frame in frames if frame.camera_index == camera_index]
        camera_counts.append(count_clear_errors(camera_frames))
        camera_scores[camera] = _score_sequence(camera_frames, camera_counts[-1])
    precision, recall = compute_link_scores(frames, len(truth))
    return {
        **_score_sequence(frames, ClearCounts(*map(sum, zip(*camera_counts, strict=True)))),
        "link_precision": _to_percent(precision),
        "link_recall": _to_percent(recall),
        "cameras": camera_scores,
    }


def iterate_frame_ious(truth: Mapping[str, Floats], result: Mapping[str, Floats]) -> Iterator[FrameIous]:
    """Yield each camera's frames in time order, with identities numbered from zero over the whole site.

    A camera without any box yields one empty frame.
    """
    true_labels, predicted_labels = (
        np.unique(np.concatenate([tables[camera][:, IDENTITY] for camera in truth])) for tables in (truth, result)
    )
    for camera_index, camera in enumerate(truth):
        frame_numbers = np.union1d(truth[camera][:, FRAME], result[camera][:, FRAME])
        true_frames, predicted_frames = (_split_by_frame(tables[camera], frame_numbers) for tables in (truth, result))
        for true_rows, predicted_rows in zip(true_frames, predicted_frames, strict=True):
            yield FrameIous(
                camera_index,
                np.searchsorted(true_labels, true_rows[:, IDENTITY]),
                np.searchsorted(predicted_labels, predicted_rows[:, IDENTITY]),
                compute_iou_matrix(true_rows[:, BOX], predicted_rows[:, BOX]),
            )


def _split_by_frame(table: Floats, frame_numbers: Floats) -> list[Floats]:
    sorted_table = table[table[:, FRAME].argsort(kind="stable")]
    return np.split(sorted_table, np.searchsorted(sorted_table[:, FRAME], frame_numbers[1:]))


def _remove_distractor_matches(truth: Floats, result: Floats) -> Floats:
    is_kept = np.ones(len(result), bool)
    for frame_number in np.unique(truth[truth[:, STATUS] == DISTRACTOR, FRAME]):
        true_rows = truth[truth[:, FRAME] == frame_number]
        result_indices = np.flatnonzero(result[:, FRAME] == frame_number)
        rows, columns = match_boxes(compute_iou_matrix(true_rows[:, BOX], result[result_indices, BOX]))
        is_kept[result_indices[columns[true_rows[rows, STATUS] == DISTRACTOR]]] = False
    return result[is_kept]


def _score_sequence(frames: Sequence[FrameIous], clear_counts: ClearCounts) -> TrackingScores:
    hota_scores = compute_hota(frames)
    return {
        "IDF1": _to_percent(compute_idf1(frames)),
        "HOTA": _to_percent(hota_scores.hota),
        "DetA": _to_percent(hota_scores.detection_accuracy),
        "AssA": _to_percent(hota_scores.association_accuracy),
        "MOTA": _to_percent(clear_counts.mota),
        "identity_switches": clear_counts.switch_count,
    }


def _to_percent(fraction: float) -> float:
    return round(100 * fraction, 2)
