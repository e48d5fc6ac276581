"""A user's own ONNX embedder: RGB, channels first, standardised with ImageNet's mean and deviation."""

from pathlib import Path

from crosscam.common.process_state import isolate_imports
from crosscam.inference.cpu import CpuRunner
from crosscam.inference.device import Device
from crosscam.inference.onnx import OnnxRuntimeRunner, Standardisation, read_onnx_graph
from crosscam.inference.quantise import Ranges
from crosscam.inference.runner import Runner, Size
from crosscam.networks.spec import IMAGENET_DEVIATION, IMAGENET_MEAN

with isolate_imports():
    import openvino
    from openvino.preprocess import PrePostProcessor

_DEFAULT_SIZE = (256, 128)  # for a model with a dynamic input size
IMAGENET_STANDARDISATION = Standardisation(IMAGENET_MEAN, IMAGENET_DEVIATION)


def load_onnx_embedder(path: Path, device: Device, ranges: Ranges | None) -> tuple[Runner, Size]:
    graph, fixed_size = read_onnx_graph(path)
    size = fixed_size or _DEFAULT_SIZE
    if device.kind == "cuda":
        options = {"device_id": device.gpu_indices[0]}
        return OnnxRuntimeRunner(path, "CUDAExecutionProvider", options, IMAGENET_STANDARDISATION), size

    def read_graph(size: Size) -> openvino.Model:
        reshaped = graph.clone()
        reshaped.reshape([1, 3, *size])
        preprocessor = PrePostProcessor(reshaped)
        preprocessor.input().model().set_layout(openvino.Layout("NCHW"))
        preprocessor.input().tensor().set_element_type(openvino.Type.f32)
        preprocessor.input().preprocess().mean(list(IMAGENET_MEAN)).scale(list(IMAGENET_DEVIATION))
        return preprocessor.build()

    return CpuRunner(read_graph, device.core_count, ranges), size
