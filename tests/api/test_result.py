import numpy as np
import pytest
import supervision as sv
import torch

from crosscam import MultiCameraTracker
from crosscam.api.detections import parse_detector_output
from crosscam.detection.ultralytics_import import Results

CAR_BOX = [380.0, 60, 470, 160]


@pytest.fixture(scope="module")
def track_two_frames(renderer):
    """Return a function that gives one camera the same boxes in two frames, and returns the second result."""
    tracker, frame = MultiCameraTracker(), renderer.render_frame({0: 20, 1: 220})[0]
    return lambda camera, boxes: [tracker.update(camera, frame, time, boxes=boxes) for time in (0, 0.2)][1]


@pytest.fixture
def results(renderer):
    frame, (first, second) = renderer.render_frame({0: 20, 1: 220})
    rows = torch.tensor([[*CAR_BOX, 0.9, 0], [*first, 0.75, 1], [*second, 0.5, 1]], dtype=torch.float32)
    keypoints = torch.arange(3.0)[:, None, None].expand(3, 17, 3).clone()
    return Results(frame, "", {0: "car", 1: "person"}, boxes=rows, keypoints=keypoints)


def test_ultralytics_results_return_with_identities_and_keypoints(track_two_frames, results):
    result = track_two_frames("ultralytics", [results])
    tracked = result.to_ultralytics([results])
    assert result.detection_indices.tolist() == [1, 2]
    assert tracked.boxes.id.tolist() == result.identities.tolist()
    assert torch.equal(tracked.boxes.xyxy, results.boxes.xyxy[1:])
    assert (tracked.boxes.cls.tolist(), tracked.boxes.conf.tolist()) == ([1, 1], [0.75, 0.5])
    assert tracked.keypoints.data[:, 0, 2].tolist() == [1, 2]
    assert results.boxes.id is None


def test_supervision_detections_return_with_identities_and_data(track_two_frames, results):
    detections = sv.Detections.from_ultralytics(results)
    detections.data["note"] = np.array(["a", "b", "c"])
    result = track_two_frames("supervision", detections)
    tracked = result.to_supervision(detections)
    assert tracked.tracker_id.tolist() == result.identities.tolist()
    assert (tracked["note"].tolist(), tracked["track_id"].tolist()) == (["b", "c"], [1, 2])
    assert detections.tracker_id is None and "track_id" not in detections.data
    with pytest.raises(ValueError, match="detections that were given to update"):
        result.to_supervision(detections[:1])


def test_result_converts_without_source_detections(track_two_frames, results):
    result = track_two_frames("tensor", results.boxes.xyxy[1:])
    detections, boxes = result.to_supervision(), result.to_ultralytics(results.orig_img).boxes
    assert detections.tracker_id.tolist() == boxes.id.tolist() == result.identities.tolist() != []
    assert detections.xyxy.tolist() == boxes.xyxy.tolist() == result.boxes.tolist()


def test_empty_detections_convert_both_ways(track_two_frames, results):
    empty, no_results = sv.Detections.empty(), results[:0]
    tracked = track_two_frames("empty supervision", empty).to_supervision(empty)
    assert len(tracked) == len(tracked.tracker_id) == 0 and empty.tracker_id is None
    result = track_two_frames("empty ultralytics", no_results)
    assert len(result.to_ultralytics(no_results)) == len(result.to_supervision()) == 0


def test_results_of_several_frames_are_rejected(track_two_frames, results):
    with pytest.raises(ValueError, match="one frame, got those of 2"):
        track_two_frames("batch", [results, results])


@pytest.mark.parametrize(
    ("output", "expected_scores"),
    [
        ((CAR_BOX, CAR_BOX), [1, 1]),
        (([CAR_BOX], [0.5]), [0.5]),
        ((torch.tensor([CAR_BOX], requires_grad=True), torch.tensor([0.5])), [0.5]),
        ([[*CAR_BOX, 0.5]], [0.5]),
        (([], []), []),
    ],
)
def test_detector_function_output_forms(output, expected_scores):
    detections = parse_detector_output(output)
    assert detections.scores.tolist() == expected_scores
    assert detections.boxes.tolist() == [CAR_BOX] * len(expected_scores)
