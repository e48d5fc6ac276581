"""Setting up a process that runs only the matcher, for low latency."""

import gc
import sys
import time

from threadpoolctl import threadpool_limits

from crosscam_workers.runtime.heartbeat import WorkerHeartbeat

_FULL_COLLECTION_INTERVAL_SECONDS = 3600
_SWITCH_INTERVAL_SECONDS = 0.0002
"""The main loop releases the GIL at each matrix product and Redis call, then waits this long for reclustering."""


def dedicate_process(heartbeat: WorkerHeartbeat) -> None:
    threadpool_limits(1, "blas")
    sys.setswitchinterval(_SWITCH_INTERVAL_SECONDS)
    gc.disable()
    heartbeat.periodic_tasks.append(_IncrementalCollector())


class _IncrementalCollector:
    """Freezes surviving objects, since a garbage collection that traverses a large gallery takes a third of a second.

    Frozen cyclic garbage is kept for up to an hour, so this is unsuitable for a process that holds frames.
    """

    def __init__(self) -> None:
        self._next_full_collection_time = time.monotonic() + _FULL_COLLECTION_INTERVAL_SECONDS

    def __call__(self) -> None:
        if time.monotonic() >= self._next_full_collection_time:
            self._next_full_collection_time = time.monotonic() + _FULL_COLLECTION_INTERVAL_SECONDS
            gc.unfreeze()
        gc.collect()
        gc.freeze()
