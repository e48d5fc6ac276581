"""Selection of the CPU or CUDA device."""

import logging
import warnings
from dataclasses import dataclass
from functools import cache
from typing import Literal

from joblib import cpu_count

from crosscam.errors import CrosscamError
from crosscam.inference.driver import enable_blocking_sync, load_driver_library

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Device:
    kind: Literal["cpu", "cuda"]
    core_count: int
    """CPU cores that this process may use, within its affinity and its container's quota."""
    detail: str = ""
    """The names of the GPUs, or the reason why `auto` chose the CPU."""
    gpu_indices: tuple[int, ...] = ()
    """The usable GPUs. A process runs its models on the first."""
    gpu_fraction: float = 1.0
    """The fraction of that GPU's video decoders that this process may use."""
    simulates_cuda: bool = False
    """Run the steps of the CUDA path on CPU tensors, to compare them with the CPU path."""
    cores_per_image: int = 1
    """On a CPU, a higher value lowers the latency of one image and also the throughput of many."""

    @property
    def uses_torch(self) -> bool:
        return self.kind == "cuda" or self.simulates_cuda

    @property
    def torch_name(self) -> str:
        return f"cuda:{self.gpu_indices[0]}" if self.gpu_indices else "cpu"

    def __str__(self) -> str:
        if self.kind == "cuda":
            return f"cuda ({self.detail})"
        return f"cpu ({self.core_count} cores{self.detail and '; '}{self.detail})"


def choose_device(requested: str = "auto") -> Device:
    if requested == "cpu":
        return Device("cpu", cpu_count())
    gpu_names, failure_reason = _probe_gpus()
    if gpu_names:
        return Device("cuda", cpu_count(), ", ".join(gpu_names.values()), tuple(gpu_names))
    if requested == "cuda":
        raise CrosscamError(f"the device 'cuda' was requested, but no CUDA device is usable: {failure_reason}")
    return Device("cpu", cpu_count(), failure_reason)


@cache
def _probe_gpus() -> tuple[dict[int, str], str]:
    """Return the names of the GPUs that torch can run a kernel on, by index, and the reason if there are none."""
    if load_driver_library("cuda") is None:
        return {}, "no NVIDIA driver was found"  # importing torch would take seconds and a gigabyte
    import torch

    with warnings.catch_warnings(record=True) as caught_warnings:
        warnings.simplefilter("always")
        is_available = torch.cuda.is_available()
    if not is_available:
        cause = (
            str(caught_warnings[0].message)
            if caught_warnings
            else "it finds no GPU"
            if torch.version.cuda
            else "it is a CPU build"
        )
        return {}, f"torch {torch.__version__} cannot use CUDA: {cause}"
    gpu_names, failure_reason = {}, ""
    for index in range(torch.cuda.device_count()):
        try:
            enable_blocking_sync(index)
            torch.ones(1, device=f"cuda:{index}").add_(1).item()
            gpu_names[index] = torch.cuda.get_device_name(index)
        except RuntimeError as error:
            failure_reason = f"torch {torch.__version__} cannot run on GPU {index}: {str(error).splitlines()[0]}"
            log.warning("%s", failure_reason)
    return gpu_names, failure_reason
