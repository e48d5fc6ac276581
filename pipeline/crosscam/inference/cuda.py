"""Torch on a GPU: half precision, a stream for each network, and a CUDA graph for each input size.

Every batch is padded to one fixed length. cuDNN then picks the same kernels for all of them, so an image's result
does not depend on what it was batched with, and a replay is repeatable.
"""

import pkgutil
import threading
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import cache, partial

import numpy as np
import torch
from torch import Tensor, nn

from crosscam.common.arrays import DeviceArray, ImageArray
from crosscam.inference.driver import enable_blocking_sync
from crosscam.inference.resize import fit_image
from crosscam.inference.runner import PADDING_GREY, Model, Size
from crosscam.inference.tensors import explain_out_of_memory, resize_tensor

_CPU_BATCH_SIZE = 2
_capture_lock = threading.Lock()  # torch allows one capture at a time in a process; replays do not take this lock


class TorchRunner:
    """With `device="cpu"` it runs the same steps in single precision and without graphs, which the tests use."""

    is_compiling = False  # graphs are captured during warm-up

    def __init__(self, module: nn.Module, device: str, batch_size: int) -> None:
        self._device = torch.device(device)
        self._on_gpu = self._device.type == "cuda"
        self.precision = "FP16" if self._on_gpu else "FP32"
        self._batch_size = batch_size if self._on_gpu else _CPU_BATCH_SIZE
        self._module, self._stream = module.eval(), None
        self._buffer_lock = threading.Lock()
        """Guards this network's input and output buffers, which every replay of a graph reuses."""
        self._get_graph = cache(self._capture_graph)
        if self._on_gpu:
            enable_blocking_sync(self._device.index or 0)
            for layer in module.modules():
                if isinstance(layer, nn.Conv2d | nn.Linear):
                    layer.half()  # otherwise autocast would convert the weights again in every replay
            with explain_out_of_memory(self._device, "loading a model"):
                module.to(self._device, memory_format=torch.channels_last)  # type: ignore[call-overload]
                self._stream = torch.cuda.Stream(self._device)

    @classmethod
    def from_model(cls, model: Model, device: str) -> "TorchRunner":
        return cls(pkgutil.resolve_name(model.builder)(model.path), device, model.gpu_batch_size)

    def __call__(self, images: Sequence[ImageArray], size: Size, canvas: Size | None = None) -> list[DeviceArray]:
        """Run the batch. Feature maps (outputs with four axes) stay on the device; other outputs are downloaded."""
        canvas = canvas or size
        with explain_out_of_memory(self._device, f"running a model on {canvas[1]} × {canvas[0]} images"):
            batches = [
                self._run_batch(batch) for batch in self._stack_images(images, size, canvas).split(self._batch_size)
            ]
            return [
                torch.cat(parts) if parts[0].ndim == 4 else np.concatenate([part.numpy() for part in parts])
                for parts in zip(*batches, strict=True)
            ]

    def _stack_images(self, images: Sequence[ImageArray], size: Size, canvas: Size) -> Tensor:
        """Return a uint8 tensor of shape N × height × width × 3. Each image is resized on its own device."""
        host_images = [image for image in images if isinstance(image, np.ndarray)]
        if len(host_images) == len(images):
            return torch.from_numpy(np.stack([fit_image(image, size, canvas) for image in host_images]))
        batch = torch.full((len(images), *canvas, 3), PADDING_GREY, dtype=torch.uint8, device=self._device)
        for slot, image in zip(batch[:, : size[0], : size[1]], images, strict=True):
            is_on_host = isinstance(image, np.ndarray)
            slot.copy_(torch.tensor(fit_image(image, size)) if is_on_host else resize_tensor(image, size))
        return batch

    def _run_batch(self, batch: Tensor) -> list[Tensor]:
        with self._buffer_lock, torch.no_grad(), torch.cuda.stream(self._stream) if self._stream else nullcontext():
            if self._stream:
                self._stream.wait_stream(torch.cuda.default_stream(self._device))  # on which `batch` was made
            inputs, run_network = self._get_graph((batch.shape[1], batch.shape[2]))
            inputs[: len(batch)] = batch
            outputs = [output[: len(batch)].to(torch.float32, copy=True) for output in run_network()]
            # Each download waits for the stream, so the feature maps are complete when this returns.
            return [output if output.ndim == 4 else output.cpu() for output in outputs]

    def _forward(self, inputs: Tensor) -> tuple[Tensor, ...]:
        with torch.autocast("cuda", torch.float16, enabled=self._on_gpu, cache_enabled=False):
            return self._module(inputs.permute(0, 3, 1, 2) / 255)

    def _capture_graph(self, canvas: Size) -> tuple[Tensor, Callable[[], tuple[Tensor, ...]]]:
        """Return the input buffer for `canvas`, and the function that runs the network on it."""
        inputs = torch.zeros((self._batch_size, *canvas, 3), dtype=torch.uint8, device=self._device)
        if not (self._on_gpu and getattr(self._module, "fits_cuda_graph", True)):
            return inputs, partial(self._forward, inputs)
        self._forward(inputs)  # cuDNN picks its algorithms and allocates before the capture
        graph = torch.cuda.CUDAGraph()
        # In the default mode, any CUDA call of a decoder or of ONNX Runtime in another thread would end the capture.
        with _capture_lock, torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local"):
            outputs = self._forward(inputs)

        def replay_graph() -> tuple[Tensor, ...]:
            graph.replay()
            return outputs

        return inputs, replay_graph
