"""A caller's boxes: arrays, Ultralytics results or `supervision.Detections`. Neither library is imported."""

from typing import Any

import numpy as np

from crosscam.api.arrays import convert_to_floats
from crosscam.api.errors import ArgumentValueError
from crosscam.common.arrays import Booleans, Floats
from crosscam.detection.classes import PERSON_CLASS_NAMES, find_person_class
from crosscam.detection.detections import Detections


def parse_detections(boxes: Any, scores: Any = None) -> Detections:
    """Return one row for each of the caller's boxes. A box of a class other than person gets the score zero."""
    boxes = unwrap_results(boxes)
    if not (is_ultralytics_results(boxes) or hasattr(boxes, "xyxy")):
        return _parse_arrays(boxes, scores)
    if scores is not None:
        raise ArgumentValueError(f"scores must be None when boxes is a {type(boxes).__name__}, which has its own")
    is_person: Booleans | bool = True
    if is_ultralytics_results(boxes):
        if boxes.boxes is None:
            raise ArgumentValueError("the Ultralytics results have no boxes: use a detect, segment or pose model")
        person_class = find_person_class(boxes.names, "the Ultralytics model")
        boxes, is_person = boxes.boxes, convert_to_floats(boxes.boxes.cls, "classes") == person_class
    elif isinstance(data := getattr(boxes, "data", None), dict) and "class_name" in data:
        is_person = np.array([str(name).lower() in PERSON_CLASS_NAMES for name in data["class_name"]], bool)
    detections = _parse_arrays(boxes.xyxy, getattr(boxes, "confidence", getattr(boxes, "conf", None)))
    return Detections(detections.boxes, detections.scores * is_person)


def parse_detector_output(output: Any) -> Detections:
    """Parse a detector function's output: anything that `parse_detections` takes, or a tuple of boxes and scores."""
    is_pair = isinstance(output, tuple) and len(output) == 2 and (np.ndim(output[0]) == 2 or not len(output[0]))
    return parse_detections(*output) if is_pair else parse_detections(output)


def is_ultralytics_results(value: object) -> bool:
    return hasattr(value, "orig_img") and hasattr(value, "boxes")


def unwrap_results(value: Any) -> Any:
    """Return the single `Results` object of the list that an Ultralytics model returns, or else `value` itself."""
    if not (isinstance(value, list) and value and is_ultralytics_results(value[0])):
        return value
    if len(value) > 1:
        raise ArgumentValueError(f"expected the Ultralytics results of one frame, got those of {len(value)}")
    return value[0]


def _parse_arrays(boxes: Any, scores: Any) -> Detections:
    corners = convert_to_floats(boxes, "boxes")
    if corners.ndim and not len(corners):
        corners = np.zeros((0, 4))
    if corners.shape[1:] == (5,) and scores is None:
        corners, scores = corners[:, :4], corners[:, 4]
    if corners.shape[1:] != (4,):
        raise ArgumentValueError(f"boxes must have shape (N, 4), as left, top, right, bottom, got {corners.shape}")
    if (is_inverted := (corners[:, 2:] < corners[:, :2]).any(1)).any():
        raise ArgumentValueError(
            f"boxes must be left, top, right, bottom, not a corner and a size, got {corners[is_inverted][0].tolist()}"
        )
    if 0 < corners.max(initial=0) <= 1:
        raise ArgumentValueError("boxes must be in pixels, got only coordinates from 0 to 1")
    return Detections(corners, _parse_scores(scores, len(corners)))


def _parse_scores(scores: Any, box_count: int) -> Floats:
    values = np.ones(box_count) if scores is None else convert_to_floats(scores, "scores")
    if values.shape != (box_count,):
        raise ArgumentValueError(f"scores must have shape ({box_count},), one for each box, got {values.shape}")
    if ((values < 0) | (values > 1)).any():
        raise ArgumentValueError(f"scores must be from 0 to 1, got {values.min():g} to {values.max():g}")
    return values
