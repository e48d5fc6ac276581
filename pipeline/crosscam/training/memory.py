"""Measurement of a device's free memory."""

import contextlib
import gc
from pathlib import Path

import psutil
import torch


def measure_free_bytes(device: torch.device, cgroup_directory: Path = Path("/sys/fs/cgroup")) -> int:
    """Return the free memory of `device`. On a CPU, the result respects a container's cgroup v2 limit."""
    gc.collect()
    if device.type == "cuda":
        torch.cuda.empty_cache()
        return torch.cuda.mem_get_info(device.index)[0]
    free_bytes = psutil.virtual_memory().available
    with contextlib.suppress(OSError, ValueError):  # no cgroup, or the limit is "max"
        limit_bytes = int((cgroup_directory / "memory.max").read_text())
        return min(free_bytes, limit_bytes - psutil.Process().memory_info().rss)
    return free_bytes
