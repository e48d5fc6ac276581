import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from crosscam.config.site import DetectorSettings
from crosscam.detection.models import load_detector
from crosscam.errors import CrosscamError
from crosscam.inference.device import choose_device
from crosscam.inference.onnx import OnnxRuntimeRunner

WHITE_IMAGE = np.full((256, 512, 3), 255, np.uint8)
NAMES = {"names": "{0: 'car', 1: 'person'}"}


def load_cpu_detector(path):
    return load_detector(DetectorSettings(model=str(path)), choose_device("cpu"))


def write_onnx(path, output, metadata):
    """Write a model for 128 × 128 images. It returns `output` times the largest input value, which should be 1."""
    nodes = [helper.make_node("ReduceMax", ["x"], ["max"], keepdims=0), helper.make_node("Mul", ["max", "rows"], ["y"])]
    graph = helper.make_graph(
        nodes,
        "constant",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, 3, 128, 128])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, [1, *output.shape])],
        [numpy_helper.from_array(output[None].astype(np.float32), "rows")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    helper.set_model_props(model, metadata)
    onnx.save(model, path)
    return path


def pad_rows(rows, row_count):
    return np.pad(np.array(rows), ((0, row_count - len(rows)), (0, 0)))


ANCHOR_COLUMNS = pad_rows([[20, 30, 20, 40, 0, 0.75], [90, 30, 20, 40, 0.9, 0]], 336).T
ANCHOR_ROWS = pad_rows([[20, 30, 20, 40, 0.75, 0, 1], [90, 30, 20, 40, 0.9, 1, 0]], 1008)
SELECTED_BOXES = pad_rows([[10, 10, 30, 50, 0.75, 1], [80, 10, 100, 50, 0.9, 0]], 300)


@pytest.mark.parametrize(
    ("output", "metadata"),
    [
        (ANCHOR_COLUMNS, {}),
        (ANCHOR_COLUMNS, {"task": "detect", "end2end": "False", "args": "{'nms': None}"}),
        (ANCHOR_ROWS, {}),
        (SELECTED_BOXES, {}),
        (SELECTED_BOXES, {"task": "detect", "end2end": "True"}),
        (SELECTED_BOXES, {"task": "detect", "args": "{'nms': True}"}),
    ],
)
def test_onnx_layout_gives_person_boxes_in_frame_pixels(tmp_path, output, metadata):
    (detections,) = load_cpu_detector(write_onnx(tmp_path / "yolo.onnx", output, NAMES | metadata)).detect_images(
        [WHITE_IMAGE]
    )
    assert detections.boxes == pytest.approx(np.array([[40, 40, 120, 200]])) and detections.scores == pytest.approx(
        [0.75]
    )


def test_onnx_runtime_gives_detector_unstandardised_pixels(tmp_path):
    path = write_onnx(tmp_path / "yolo.onnx", SELECTED_BOXES, {})
    (output,) = OnnxRuntimeRunner(path, "CPUExecutionProvider")([WHITE_IMAGE], (64, 128), (128, 128))
    assert output[0] == pytest.approx(SELECTED_BOXES)


@pytest.mark.parametrize(
    ("output", "metadata", "message"),
    [
        (np.zeros(512), {}, "not a YOLO detector"),
        (ANCHOR_COLUMNS, {"task": "obb"}, "task 'obb'"),
        (ANCHOR_COLUMNS, {"names": "{0: 'car', 1: 'bus'}"}, "no class called 'person'"),
    ],
)
def test_unsupported_onnx_model_is_rejected(tmp_path, output, metadata, message):
    with pytest.raises(CrosscamError, match=message):
        load_cpu_detector(write_onnx(tmp_path / "other.onnx", output, metadata))
