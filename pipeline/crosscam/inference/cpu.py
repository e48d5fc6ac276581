"""Inference with OpenVINO on the CPU.

By default each core processes whole images. For small networks this gives more throughput than dividing an image
among cores, and a result is independent of the rest of its batch, so replays are deterministic.
"""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache
from queue import SimpleQueue

import numpy as np

from crosscam.common.arrays import Floats, Pixels
from crosscam.common.process_state import isolate_imports
from crosscam.inference.export import export_model
from crosscam.inference.quantise import Ranges, apply_ranges, measure_ranges
from crosscam.inference.resize import fit_image
from crosscam.inference.runner import Model, Size

with isolate_imports():
    import openvino
    from openvino.preprocess import PrePostProcessor

_DYNAMIC_SIZE, _WARM_UP_SIZE = (-1, -1), (128, 128)
get_openvino_core = cache(openvino.Core)
_first_call_lock = threading.Lock()  # concurrent first NumPy calls deadlock OpenVINO's bindings


class CpuRunner:
    def __init__(
        self,
        read_graph: Callable[[Size], openvino.Model],
        core_count: int,
        ranges: Ranges | None,
        has_dynamic_size: bool = False,
        cores_per_image: int = 1,
    ) -> None:
        """Compile lazily from `read_graph`, which returns a graph for one RGB image in [0, 1], channels first.

        With `has_dynamic_size`, one graph serves every size, and a new size costs milliseconds instead of a second.
        """
        self._has_dynamic_size, self._compile_lock = has_dynamic_size, threading.Lock()
        self.precision = "INT8" if ranges else "FP32"
        self._read_graph, self._core_count, self._ranges = read_graph, core_count, ranges
        self._stream_count = max(core_count // cores_per_image, 1)
        self._pool = ThreadPoolExecutor(core_count, "inference")
        self._get_idle_requests = lru_cache(16)(self._compile_requests)

    @classmethod
    def from_model(cls, model: Model, core_count: int, ranges: Ranges | None, cores_per_image: int = 1) -> "CpuRunner":
        def read_graph(size: Size) -> openvino.Model:
            graph = get_openvino_core().read_model(export_model(model, size))
            graph.reshape([1, 3, *size])
            return graph

        return cls(read_graph, core_count, ranges, model.has_dynamic_size, cores_per_image)

    def calibrate(self, images: Sequence[Pixels], group_size: int = 1) -> Ranges:
        """Measure the activation ranges on `images`, which must have one size. See `measure_ranges`."""
        inputs = (image.transpose(2, 0, 1)[None] / np.float32(255) for image in images)
        return measure_ranges(self._read_graph(images[0].shape[:2]), inputs, group_size)

    @property
    def is_compiling(self) -> bool:
        """A model without `has_dynamic_size` is exported for each new frame size, which can take a minute."""
        return self._compile_lock.locked()

    def __call__(self, images: Sequence[Pixels], size: Size, canvas: Size | None = None) -> list[Floats]:
        with self._compile_lock:
            idle_requests = self._get_idle_requests(_DYNAMIC_SIZE if self._has_dynamic_size else canvas or size)

        def infer_image(image: Pixels) -> tuple[Floats, ...]:
            request = idle_requests.get()
            try:
                return request.infer(fit_image(image, size, canvas)[None], share_inputs=True).to_tuple()
            finally:
                idle_requests.put(request)

        outputs = self._pool.map(infer_image, images) if len(images) > 1 else map(infer_image, images)
        return [np.concatenate(output) for output in zip(*outputs, strict=True)]

    def _compile_requests(self, size: Size) -> "SimpleQueue[openvino.InferRequest]":
        graph = self._read_graph(size)
        if self._ranges:
            apply_ranges(graph, self._ranges)
        preprocessor = PrePostProcessor(graph)
        preprocessor.input().tensor().set_element_type(openvino.Type.u8).set_layout(openvino.Layout("NHWC"))
        preprocessor.input().model().set_layout(openvino.Layout("NCHW"))
        preprocessor.input().preprocess().convert_element_type(openvino.Type.f32).scale(255.0)
        options = {
            "NUM_STREAMS": self._stream_count,
            "INFERENCE_NUM_THREADS": self._core_count,
            "ENABLE_CPU_PINNING": False,  # the detector, the embedder and the decoders share the cores
            "ENABLE_HYPER_THREADING": True,
            "INFERENCE_PRECISION_HINT": "f32",  # otherwise some CPUs run non-INT8 layers in bfloat16
        }
        compiled = get_openvino_core().compile_model(preprocessor.build(), "CPU", options)
        with _first_call_lock:
            compiled(np.zeros((1, *(_WARM_UP_SIZE if self._has_dynamic_size else size), 3), np.uint8))
        idle_requests: SimpleQueue[openvino.InferRequest] = SimpleQueue()
        for _ in range(self._stream_count):
            idle_requests.put(compiled.create_infer_request())
        return idle_requests
