"""Dividing a machine among analysis processes, and starting them."""

import dataclasses
import math
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager

from crosscam.config.site import Site
from crosscam.inference.device import Device
from crosscam.inference.runner import Size
from crosscam_workers.ingest.analysis.local import LocalAnalyser
from crosscam_workers.ingest.analysis.pool import AnalyserPool
from crosscam_workers.ingest.analysis.protocol import ProcessSettings
from crosscam_workers.ingest.analysis.types import Analyser
from crosscam_workers.runtime.lazy_models import LazyModels
from crosscam_workers.runtime.models import load_models

# One interpreter runs the Python code of this many cameras on a GPU, or keeps this many cores busy on a CPU.
_CAMERAS_PER_GPU_PROCESS = 32
_CORES_PER_CPU_PROCESS = 4
_SATURATING_CAMERAS_PER_GPU = 160


def divide_device(device: Device, camera_count: int, process_count: int | None = None) -> list[Device]:
    """Return each process's part of the machine. GPUs are assigned round-robin."""
    gpus = device.gpu_indices
    if process_count is None and gpus:
        process_count = min(
            math.ceil(camera_count / len(gpus) / _CAMERAS_PER_GPU_PROCESS) * len(gpus), device.core_count
        )
        process_count = min(process_count, camera_count)
    elif process_count is None:
        process_count = min(device.core_count, camera_count) // _CORES_PER_CPU_PROCESS
    process_count = max(process_count, 1)
    parts = [dataclasses.replace(device, core_count=math.ceil(device.core_count / process_count))] * process_count
    if not gpus:
        return parts
    assigned_gpus = [gpus[index % len(gpus)] for index in range(process_count)]
    return [
        dataclasses.replace(part, gpu_indices=(gpu,), gpu_fraction=1 / assigned_gpus.count(gpu))
        for part, gpu in zip(parts, assigned_gpus, strict=True)
    ]


def count_saturating_cameras(device: Device) -> int:
    """Return how many recordings, read concurrently, keep the machine busy. One is decoded by a single thread."""
    return _SATURATING_CAMERAS_PER_GPU * len(device.gpu_indices) or 2 * device.core_count


@contextmanager
def start_analyser(
    site: Site, device: Device, camera_count: int, frame_sizes: Iterable[Size] = (), *, is_live: bool = False
) -> Iterator[Analyser]:
    """Yield an analyser. Live cameras always use child processes, so that a crash there does not end the run."""
    devices, frame_sizes = divide_device(device, camera_count, site.processes), frozenset(frame_sizes)
    if len(devices) == 1 and not is_live:
        yield LocalAnalyser(site, load_models(site, devices[0], frame_sizes, site.calibration))
        return
    with closing(AnalyserPool([ProcessSettings(site, part, frame_sizes) for part in devices])) as pool:
        yield pool


def get_shared_models(site: Site, analyser: Analyser) -> LazyModels:
    """Return models for this process's other roles: the analyser's own, unless they are in child processes."""
    return LazyModels(site, analyser.models if isinstance(analyser, LocalAnalyser) else None)
