"""ONNX models that take one batch of RGB images, channels first."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from crosscam.common.arrays import Floats, Pixels
from crosscam.common.extras import require_extra
from crosscam.common.process_state import isolate_imports
from crosscam.errors import CrosscamError
from crosscam.inference.cpu import get_openvino_core
from crosscam.inference.resize import fit_image
from crosscam.inference.runner import Size

with isolate_imports():
    import openvino


def read_onnx_graph(path: Path) -> tuple[openvino.Model, Size | None]:
    """Return the graph, and its input size if that is fixed."""
    try:
        graph = get_openvino_core().read_model(path)
    except RuntimeError:
        raise CrosscamError(f"{path} is not a readable ONNX model") from None
    shape = graph.inputs[0].partial_shape
    if len(graph.inputs) != 1 or not shape.compatible(openvino.PartialShape([-1, 3, -1, -1])):
        raise CrosscamError(f"{path}: expected one input of shape N × 3 × height × width, found {shape}")
    return graph, (shape[2].get_length(), shape[3].get_length()) if shape[2:].is_static else None


@dataclass(frozen=True)
class Standardisation:
    """Per-channel statistics of RGB values in [0, 1]."""

    mean: tuple[float, float, float]
    deviation: tuple[float, float, float]


class OnnxRuntimeRunner:
    is_compiling = False

    def __init__(
        self,
        path: Path,
        provider: str,
        options: dict[str, int] | None = None,
        standardisation: Standardisation | None = None,
    ) -> None:
        """Create a session on `provider`. Inputs are scaled to [0, 1], and then `standardisation` is applied."""
        require_extra("onnx-gpu", "an ONNX model on CUDA")
        with isolate_imports():  # the first session creates the runtime's environment
            import onnxruntime

            if provider == "CUDAExecutionProvider":
                import torch  # noqa: F401  # loads the CUDA libraries from pip's wheels, which are not on the linker's path

            self._session = onnxruntime.InferenceSession(path, providers=[(provider, options or {})])
        self._standardisation = standardisation
        if provider not in self._session.get_providers():  # it falls back to the CPU with only a warning
            raise CrosscamError(
                f"onnxruntime cannot use {provider}: uninstall `onnxruntime` and install the `onnx-gpu` extra, "
                "because the two packages share files"
            )
        self._input = self._session.get_inputs()[0]
        self._dtype = np.float16 if self._input.type == "tensor(float16)" else np.float32
        self.precision = "FP16" if self._dtype is np.float16 else "FP32"

    def __call__(self, images: Sequence[Pixels], size: Size, canvas: Size | None = None) -> list[Floats]:
        pixels = np.stack([fit_image(image, size, canvas) for image in images]) / np.float32(255)
        if statistics := self._standardisation:
            pixels = (pixels - np.array(statistics.mean, "f4")) / np.array(statistics.deviation, "f4")
        pixels = pixels.transpose(0, 3, 1, 2)
        batch_size = self._input.shape[0] if isinstance(self._input.shape[0], int) else len(images)  # some are static
        padded = np.resize(pixels.astype(self._dtype), (-(-len(images) // batch_size) * batch_size, *pixels.shape[1:]))
        outputs = [
            self._session.run(None, {self._input.name: batch})[0]
            for batch in np.split(padded, len(padded) // batch_size)
        ]
        return [np.concatenate(outputs)[: len(images)].astype(np.float32)]
