"""A YOLO model that was exported to ONNX: in OpenVINO on a CPU, and in ONNX Runtime on a GPU."""

import ast
from collections.abc import Sequence
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path
from typing import Any

import numpy as np

from crosscam.common.arrays import Floats, ImageArray, Pixels, to_numpy
from crosscam.common.process_state import isolate_imports
from crosscam.detection.classes import find_person_class
from crosscam.errors import CrosscamError
from crosscam.inference.cpu import CpuRunner
from crosscam.inference.device import Device
from crosscam.inference.onnx import OnnxRuntimeRunner, read_onnx_graph
from crosscam.inference.quantise import Ranges
from crosscam.inference.resize import fit_image
from crosscam.inference.runner import Runner, Size

with isolate_imports():
    import openvino

_PROBE_SIZE = (640, 640)
_MIN_CANVAS_SIDE = 128
"""A smaller input has fewer anchors than the 300 boxes that an end-to-end model selects."""
_MAX_SELECTED_BOXES = 1000
"""An output with more rows than this has one row for each anchor."""
_METADATA_TYPES: dict[str, Any] = {"task": str, "head": str, "names": dict | list, "end2end": bool, "args": dict}


class _OutputLayout(Enum):
    ANCHOR_COLUMNS = auto()
    """N × (centre, size, class scores) × anchors: YOLOv8 and later."""
    ANCHOR_ROWS = auto()
    """N × anchors × (centre, size, objectness, class scores): YOLOv5 to YOLOv7."""
    SELECTED_BOXES = auto()
    """N × boxes × (corners, score, class): end-to-end models, and exports that include suppression."""


class OnnxYoloRunner:
    """Returns boxes and person scores, as `Detector` expects of a runner."""

    def __init__(self, path: Path, device: Device, ranges: Ranges | None) -> None:
        self._path = path
        self._graph, self.fixed_size = read_onnx_graph(path)
        metadata = _read_metadata(self._graph)
        if (task := metadata.get("task", "detect")) not in ("detect", "segment", "pose"):
            raise CrosscamError(f"{path.name} is a model for the task '{task}'; use a detect, segment or pose model")
        if "RTDETR" in metadata.get("head", ""):
            raise CrosscamError(f"{path.name} has an RT-DETR head; use a YOLO detect, segment or pose model")
        class_names = metadata.get("names", {})
        class_names = dict(enumerate(class_names)) if isinstance(class_names, list) else class_names
        self._person_class = find_person_class(class_names, path.name)
        self._layout = self._find_layout(metadata)
        self._runner: Runner
        if device.kind == "cuda":
            options = {"device_id": device.gpu_indices[0]}
            self._runner = OnnxRuntimeRunner(path, "CUDAExecutionProvider", options)
        else:
            has_dynamic_size = self.fixed_size is None
            self._runner = CpuRunner(
                self._reshape_graph, device.core_count, ranges, has_dynamic_size, device.cores_per_image
            )
        self.precision = self._runner.precision

    @property
    def is_compiling(self) -> bool:
        return self._runner.is_compiling

    def __call__(self, images: Sequence[ImageArray], size: Size, canvas: Size | None = None) -> list[Floats]:
        input_size, canvas = self._fit_input(size, canvas or size)
        output = self._runner([to_numpy(image) for image in images], input_size, canvas)[0]
        boxes, scores = self._decode_output(output.astype(np.float32, copy=False))
        return [boxes * np.tile(np.divide(size, input_size)[::-1], 2), scores]

    def calibrate(self, images: Sequence[Pixels], group_size: int = 1) -> Ranges:
        """Measure activation ranges as `CpuRunner.calibrate` does, after fitting `images` to the network's input."""
        assert isinstance(self._runner, CpuRunner)
        sizes = self._fit_input(images[0].shape[:2], images[0].shape[:2])
        return self._runner.calibrate([fit_image(image, *sizes) for image in images], group_size)

    def _fit_input(self, size: Size, canvas: Size) -> tuple[Size, Size]:
        """Return an image size and a canvas that the network accepts."""
        if self.fixed_size is None:
            return size, (max(canvas[0], _MIN_CANVAS_SIDE), max(canvas[1], _MIN_CANVAS_SIDE))
        scale = min(1, self.fixed_size[0] / size[0], self.fixed_size[1] / size[1])
        return (max(round(size[0] * scale), 1), max(round(size[1] * scale), 1)), self.fixed_size

    def _reshape_graph(self, size: Size) -> openvino.Model:
        graph = self._graph.clone()
        try:
            graph.reshape([1, 3, *size])
        except RuntimeError:
            raise CrosscamError(f"{self._path.name} cannot run on a single image: export it with batch=1") from None
        return graph

    def _find_layout(self, metadata: dict[str, Any]) -> _OutputLayout:
        shape = self._reshape_graph(self.fixed_size or _PROBE_SIZE).outputs[0].partial_shape
        if shape.compatible(openvino.PartialShape([1, -1, -1])):
            if metadata.get("end2end") or metadata.get("args", {}).get("nms"):
                return _OutputLayout.SELECTED_BOXES
            if "task" in metadata:  # only Ultralytics' exporter writes it
                return _OutputLayout.ANCHOR_COLUMNS
            _, row_count, column_count = shape.get_max_shape() if shape.is_static else (1, 0, 0)
            if 4 + self._person_class < row_count < column_count:
                return _OutputLayout.ANCHOR_COLUMNS
            if row_count > _MAX_SELECTED_BOXES and column_count > 5 + self._person_class:
                return _OutputLayout.ANCHOR_ROWS
            if column_count == 6:
                return _OutputLayout.SELECTED_BOXES
        raise CrosscamError(
            f"{self._path.name} is not a YOLO detector: expected an output of shape N × (4 + classes) × anchors, "
            f"N × anchors × (5 + classes) or N × boxes × 6, found {shape}"
        )

    def _decode_output(self, output: Floats) -> tuple[Floats, Floats]:
        if self._layout is _OutputLayout.SELECTED_BOXES:
            return output[..., :4], output[..., 4] * (output[..., 5] == self._person_class)
        if self._layout is _OutputLayout.ANCHOR_COLUMNS:
            output = output.transpose(0, 2, 1)
            scores = output[..., 4 + self._person_class]
        else:
            scores = output[..., 4] * output[..., 5 + self._person_class]
        centres, sizes = output[..., :2], output[..., 2:4]
        return np.concatenate([centres - sizes / 2, centres + sizes / 2], -1), scores


def _read_metadata(graph: openvino.Model) -> dict[str, Any]:
    """Parse the values that exporters store as strings. A value of an unexpected type is omitted."""
    metadata: dict[str, Any] = {}
    for key, expected_type in _METADATA_TYPES.items():
        if graph.has_rt_info(["framework", key]):
            text = graph.get_rt_info(["framework", key]).astype(str)
            with suppress(ValueError, SyntaxError):
                if isinstance(value := text if expected_type is str else ast.literal_eval(text), expected_type):
                    metadata[key] = value
    return metadata
