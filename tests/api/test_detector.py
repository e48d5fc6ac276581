import shutil

from crosscam import MultiCameraTracker
from crosscam.detection.detections import compute_iou_matrix


def test_ultralytics_onnx_export_detects_people(yolo_weights, renderer, tmp_path):
    from ultralytics import YOLO

    model = YOLO(shutil.copy(yolo_weights, tmp_path))
    path = model.export(format="onnx", imgsz=128, dynamic=True, simplify=False, device="cpu")
    tracker, (frame, boxes) = MultiCameraTracker(detector=path, device="cpu"), renderer.render_frame({0: 20, 1: 220})
    _, result = (tracker.update("door", frame, timestamp) for timestamp in (0, 0.2))
    assert len(result) == 2
    assert compute_iou_matrix(boxes, result.boxes).max(1).min() > 0.7
