import gc
import heapq
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import av
import numpy as np
import pandas
import pytest
from PIL import Image

from crosscam import CrosscamError, MultiCameraTracker
from crosscam.detection.detections import compute_iou_matrix
from crosscam.export.mot import format_mot
from crosscam.linking.tracklet import Tracklet
from crosscam.tracking.tracker import TrackedBox

FRAME = np.zeros((240, 480, 3), np.uint8)
BOX = [[10, 10, 60, 120]]


@pytest.fixture(scope="module")
def shared_tracker():
    return MultiCameraTracker(device="cpu")


def render_step(renderer, camera, index):
    """Render sprites 0 and 1 moving to the right. In the hall, their sides are swapped."""
    first, second = (0, 1) if camera == "door" else (1, 0)
    return renderer.render_frame({first: 20 + 5 * index, second: 220 + 5 * index})


def track_camera(tracker, renderer, camera, start, frame_count=12):
    steps = [render_step(renderer, camera, index) for index in range(frame_count)]
    return [tracker.update(camera, frame, start + i / 5, boxes=boxes) for i, (frame, boxes) in enumerate(steps)]


def get_identities_by_side(table, camera):
    rows = table[table.camera == camera]
    return [set(side.identity) for _, side in rows.groupby(rows.left > 200)]


@pytest.mark.parametrize("hall_start", [4, -4], ids=["in order", "lagging camera"])
def test_people_keep_their_identities_across_cameras(renderer, hall_start):
    tracker = MultiCameraTracker()
    door, _ = track_camera(tracker, renderer, "door", 0), track_camera(tracker, renderer, "hall", hall_start)
    assert [len(result) for result in door] == [0] + [2] * 11
    assert door[-1].identities.tolist() == door[-1].track_ids.tolist() == [1, 2]
    table = pandas.DataFrame(tracker.finish())
    assert get_identities_by_side(table, "door") == [{1}, {2}]
    assert get_identities_by_side(table, "hall") == [{2}, {1}]
    assert len(table) == 48 and not table.interpolated.any()


def test_update_reports_identity_from_another_camera(renderer):
    tracker = MultiCameraTracker()
    track_camera(tracker, renderer, "door", 0)
    last = track_camera(tracker, renderer, "hall", 4)[-1]
    assert (last.track_ids.tolist(), last.identities.tolist()) == ([1, 2], [2, 1])


def test_each_camera_can_have_its_own_thread(renderer):
    tracker = MultiCameraTracker()
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda camera: track_camera(tracker, renderer, camera, 0), ["door", "hall"]))
    table = pandas.DataFrame(tracker.finish())
    assert get_identities_by_side(table, "door") == get_identities_by_side(table, "hall")[::-1]
    assert table.identity.nunique() == 2


def test_detection_indices_refer_to_callers_rows(renderer):
    site = {"cameras": [{"name": "door", "ignore": [[(0.8, 0), (1, 0), (1, 1), (0.8, 1)]], "clock_offset": 10}]}
    tracker, (frame, (first, second)) = MultiCameraTracker(site), render_step(renderer, "door", 0)
    ignored, outside, weak = [400, 40, 470, 200], [600, 40, 670, 200], [120, 40, 190, 200]
    tracker.update("door", frame, 0, boxes=[first, second])
    boxes, scores = [ignored, second, outside, weak, first], [0.9, 0.8, 0.9, 0.01, 0.7]
    result = tracker.update("door", frame, 0.2, boxes=boxes, scores=scores)
    assert (result.detection_indices.tolist(), result.track_ids.tolist()) == ([1, 4], [2, 1])
    assert np.array_equal(result.boxes, [second, first]) and result.scores.tolist() == [0.8, 0.7]
    with pytest.raises(ValueError, match="no camera named 'dor'"):
        tracker.update("dor", frame, 1)
    assert set(tracker.finish()["timestamp"]) == {10, 10.2}


def test_detector_function_runs_at_analysis_rate_and_boxes_are_extrapolated(renderer):
    steps, analysed = [renderer.render_frame({0: 20 + 2 * index}) for index in range(51)], []

    def detect_person(frame):
        analysed.append(next(index for index, step in enumerate(steps) if np.array_equal(step[0], frame)))
        return steps[analysed[-1]][1], [0.9]

    tracker, start = MultiCameraTracker(detector=detect_person), datetime(2027, 1, 2, tzinfo=UTC)
    results = [tracker.update("door", step[0], start + timedelta(seconds=i / 25)) for i, step in enumerate(steps)]
    assert analysed == list(range(0, 51, 5))
    assert results[49].boxes == pytest.approx(steps[49][1], abs=1)
    assert [result.detection_indices.tolist() for result in results[49:]] == [[-1], [0]]
    table = tracker.finish()
    assert table["frame"].tolist() == list(range(1, 52)) and set(table["track_id"]) == {1}
    assert np.flatnonzero(~table["interpolated"]).tolist() == analysed
    assert table["left"] == pytest.approx([step[1][0, 0] for step in steps])
    assert table["timestamp"][0] == start.timestamp()


@pytest.mark.parametrize("color_order", ["bgr", "rgb"])
def test_detector_function_gets_every_image_type_in_color_order(renderer, tmp_path, color_order):
    bgr, received = renderer.render_frame({0: 20})[0], []
    expected = bgr if color_order == "bgr" else bgr[..., ::-1]
    image = Image.fromarray(bgr[..., ::-1])
    image.save(tmp_path / "frame.png")
    tracker = MultiCameraTracker(detector=lambda frame: received.append(frame) or [], color_order=color_order)
    for timestamp, frame in enumerate([expected, image, tmp_path / "frame.png"]):
        tracker.update("door", frame, timestamp)
    assert len(received) == 3 and all(np.array_equal(frame, expected) for frame in received)


def test_site_detector_finds_people(renderer, detector_settings, tmp_path):
    (tmp_path / "site.yaml").write_text(json.dumps({"detector": detector_settings}))
    tracker = MultiCameraTracker(site=tmp_path / "site.yaml")
    for index in range(2):
        frame, boxes = render_step(renderer, "door", index)
        result = tracker.update("door", frame, index * 0.4)
    assert (compute_iou_matrix(boxes, result.boxes).max(1) > 0.5).all()
    assert result.detection_indices.tolist() == [-1, -1]


def test_table_equals_export_of_command_with_same_detections(renderer, tmp_path, run_crosscam):
    (tmp_path / "boxes").mkdir()
    steps = {camera: [render_step(renderer, camera, index) for index in range(21)] for camera in ("door", "hall")}
    for camera, frames in steps.items():
        with av.open(tmp_path / f"{camera}.mkv", "w") as video:
            stream = video.add_stream("ffv1", 10, width=480, height=240, pix_fmt="bgr0")
            for frame, _ in frames:
                video.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="bgr24")))
            video.mux(stream.encode())
        rows = [[number, -1, 0, *box] for number, (_, boxes) in enumerate(frames, 1) for box in boxes]
        (tmp_path / "boxes" / f"{camera}.txt").write_text(format_mot(np.array(rows)))
    run = run_crosscam("run", "door.mkv", "hall.mkv", "--detector", "boxes", "--export", "out", cwd=tmp_path)
    assert run.returncode == 0, run.stderr
    tracker = MultiCameraTracker(detector=tmp_path / "boxes")
    for index in range(21):
        for camera, frames in steps.items():
            tracker.update(camera, frames[index][0], index / 10)
    table = pandas.DataFrame(tracker.finish())
    assert len(table) == 84
    for camera in steps:
        assert format_camera_rows(table, camera) == (tmp_path / "out" / f"{camera}.txt").read_text()


def format_camera_rows(table, camera):
    rows = pandas.DataFrame(table).query("camera == @camera")
    return format_mot(rows[["frame", "identity", "timestamp", "left", "top", "right", "bottom"]].to_numpy())


def test_pyav_frames_give_export_of_command_with_detector_model(scene_videos, yolo_weights, tmp_path, run_crosscam):
    def read_frames(path):
        with av.open(path) as container:
            yield from ((frame.time, path.stem, frame) for frame in container.decode(video=0))

    videos = scene_videos[:2]
    run = run_crosscam("run", *videos, "--detector", yolo_weights, "--device", "cpu", "--export", tmp_path)
    assert run.returncode == 0, run.stderr
    expected = [(tmp_path / f"{video.stem}.txt").read_text() for video in videos]
    assert expected[0]
    for background_detection in (False, True):
        tracker = MultiCameraTracker(detector=yolo_weights, device="cpu", background_detection=background_detection)
        for timestamp, camera, frame in heapq.merge(*map(read_frames, videos)):
            tracker.update(camera, frame, timestamp)
        assert [format_camera_rows(tracker.finish(), video.stem) for video in videos] == expected


def test_background_detection_returns_before_detector_and_copies_frame(renderer):
    (frame, boxes), resume_event, received = renderer.render_frame({0: 20}), threading.Event(), []

    def detect_person(image):
        assert resume_event.wait(60)
        received.append(image)
        return boxes

    tracker = MultiCameraTracker(detector=detect_person, color_order="rgb", background_detection=True)
    tracker.update("door", frame, 0)
    assert not received
    resume_event.set()
    for timestamp in (0.2, 0.4):
        buffer = frame.copy()
        result = tracker.update("door", buffer, timestamp)
        buffer[:] = 0
    assert result.boxes == pytest.approx(boxes) and result.identities.tolist() == [1]
    assert tracker.finish()["frame"].tolist() == [1, 2, 3]
    assert [np.array_equal(image, frame) for image in received] == [True] * 3


def test_background_detector_error_is_raised_by_next_analysed_frame():
    outputs = iter(["invalid", BOX, BOX])
    tracker = MultiCameraTracker(detector=lambda frame: next(outputs), background_detection=True)
    tracker.update("door", FRAME, 0)
    with pytest.raises(TypeError, match="boxes must be an array of numbers"):
        tracker.update("door", FRAME, 0.2)
    for timestamp in (0.2, 0.4):
        tracker.update("door", FRAME, timestamp)
    assert tracker.finish()["frame"].tolist() == [2, 3]


def test_empty_input_gives_empty_results():
    tracker = MultiCameraTracker()
    for timestamp, boxes in enumerate([[], np.zeros((0, 4))]):
        result = tracker.update("door", FRAME, timestamp, boxes=boxes, scores=[])
        assert result.boxes.shape == (0, 4) and result.identities.shape == result.detection_indices.shape == (0,)
    table = tracker.finish()
    assert pandas.DataFrame(table).shape == (0, 11) and tracker.finish() is table
    with pytest.raises(CrosscamError, match="after finish"):
        tracker.update("door", FRAME, 5, boxes=[])
    assert pandas.DataFrame(MultiCameraTracker().finish()).shape == (0, 11)


def test_memory_is_bounded_without_history(renderer):
    def count_objects():
        gc.collect()
        return sum(type(item) in (Tracklet, TrackedBox) for item in gc.get_objects())

    tracker, counts = MultiCameraTracker({"matcher": {"gallery_seconds": 50}}, keep_history=False), []
    for visit_index in range(8):
        track_camera(tracker, renderer, "door", 100 * visit_index, frame_count=2)
        if visit_index in (2, 7):
            counts.append(count_objects())
    assert 0 < counts[1] <= counts[0]
    assert not len(tracker.finish()["frame"])


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"camera": 0}, TypeError, "camera must be"),
        ({"frame": None}, TypeError, "frame must be a NumPy array, a PyAV frame, a PIL image or a path, got NoneType"),
        ({"frame": FRAME.astype(float)}, TypeError, "uint8.*float64"),
        ({"frame": FRAME.transpose(2, 0, 1)}, ValueError, r"got \(3, 240, 480\)"),
        ({"frame": FRAME[:0]}, ValueError, "at least one pixel"),
        ({"frame": "absent.jpg"}, ValueError, "no file absent.jpg"),
        ({"frame": __file__}, CrosscamError, "not an image"),
        ({"timestamp": "noon"}, TypeError, "timestamp must be"),
        ({"timestamp": float("nan")}, ValueError, "out of range"),
        ({"timestamp": 1.8e12}, ValueError, "numbers are in seconds"),
        ({"timestamp": 0}, ValueError, "must increase"),
        ({"camera": "late", "timestamp": -5000}, ValueError, "5000 s behind"),
        ({"frame_number": 1}, ValueError, "frame_number must be at least 2"),
        ({"frame_number": 2.5}, TypeError, "frame_number must be an integer"),
        ({"boxes": BOX[0]}, ValueError, r"shape \(N, 4\)"),
        ({"boxes": [[1, 2, 3, 4], [1]]}, ValueError, "rectangular"),
        ({"boxes": "boxes"}, TypeError, "array of numbers"),
        ({"boxes": [[100, 100, 40, 90]]}, ValueError, "not a corner and a size"),
        ({"boxes": [[0.1, 0.1, 0.5, 0.9]]}, ValueError, "in pixels"),
        ({"boxes": [[0, 0, np.nan, 9]]}, ValueError, "NaN"),
        ({"scores": [0.5, 0.5]}, ValueError, "one for each box"),
        ({"scores": [90]}, ValueError, "from 0 to 1"),
        ({"boxes": None, "scores": [1]}, ValueError, "without boxes"),
    ],
)
def test_invalid_update_argument_is_rejected_and_tracker_stays_usable(
    shared_tracker, request, arguments, error, message
):
    camera = request.node.name
    shared_tracker.update(camera, FRAME, 0, boxes=[])
    with pytest.raises(error, match=message) as raised:
        shared_tracker.update(**{"camera": camera, "frame": FRAME, "timestamp": 1, "boxes": BOX} | arguments)
    assert isinstance(raised.value, CrosscamError)
    assert not len(shared_tracker.update(camera, FRAME, 1e-6, boxes=[], frame_number=2))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"site": 3}, "site must be"),
        ({"site": "absent.yaml"}, "cannot read absent.yaml"),
        ({"site": {"matchr": {}}}, "did you mean 'matcher'"),
        ({"color_order": "hsv"}, "color_order must be"),
        ({"device": "tpu"}, "device must be"),
        ({"detector": 3}, "detector must be"),
        ({"detector": "absent.onnx"}, "absent.onnx does not exist"),
        ({"detector": "absent.txt"}, "absent.txt does not exist"),
    ],
)
def test_invalid_constructor_argument_is_rejected(arguments, message):
    with pytest.raises(CrosscamError, match=message):
        MultiCameraTracker(**arguments)
