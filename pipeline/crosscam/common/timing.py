"""Measuring the time spent in each processing stage."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple


class StageTotal(NamedTuple):
    seconds: float = 0.0
    item_count: int = 0


class Stopwatch:
    """Accumulates seconds and item counts by stage. It is thread-safe."""

    def __init__(self, clock: Callable[[], float] = time.perf_counter) -> None:
        self._clock = clock
        self._totals: dict[str, StageTotal] = {}
        self._lock = threading.Lock()
        self.finished_at: dict[str, float] = {}
        """The `clock` time at which each stage last finished."""

    @contextmanager
    def __call__(self, stage: str, item_count: int = 1) -> Iterator[None]:
        """Add the block's duration and `item_count` to the totals of `stage`."""
        start_time = self._clock()
        try:
            yield
        finally:
            self.finished_at[stage] = end_time = self._clock()
            self.add_duration(stage, end_time - start_time, item_count)

    def add_duration(self, stage: str, seconds: float, item_count: int = 1) -> None:
        with self._lock:
            total = self._totals.get(stage, StageTotal())
            self._totals[stage] = StageTotal(total.seconds + seconds, total.item_count + item_count)

    def get_totals(self) -> dict[str, tuple[float, int]]:
        with self._lock:
            return dict(self._totals)
