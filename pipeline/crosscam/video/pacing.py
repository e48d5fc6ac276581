"""Releasing the packets of a segmented stream at its frame rate. All times are `time.monotonic` values."""

import math

_MAX_STEP_SECONDS = 2.0
_INITIAL_DELAY_SECONDS = 0.25
_MAX_LAG_SECONDS = 30.0
_CATCH_UP_RATE, _CORRECTION_RATE, _DRIFT_RATE = 0.02, 0.1, 0.001
"""In seconds per second: how fast the release delay shrinks, and how fast capture times move earlier and later."""


class SegmentPacer:
    """A jitter buffer's schedule. One thread adds packets on arrival, and another schedules them in the same order."""

    def __init__(self) -> None:
        self._timestamp: float | None = None
        self._position = self._released_position = 0.0
        self._arrival_time = self._newest_offset = math.nan
        self._release_offset, self._capture_offset = -math.inf, math.nan

    def add_packet(self, timestamp: float | None, arrival_time: float) -> float:
        """Return the packet's stream position in seconds. Across a jump in `timestamp`, it follows `arrival_time`."""
        if not math.isnan(self._arrival_time):
            step = math.inf if timestamp is None or self._timestamp is None else timestamp - self._timestamp
            self._position += step if 0 <= step <= _MAX_STEP_SECONDS else arrival_time - self._arrival_time
        self._timestamp, self._arrival_time = timestamp, arrival_time
        self._newest_offset = arrival_time - self._position
        return self._position

    def compute_release_time(self, position: float, arrival_time: float) -> float:
        """Return when the packet is due. The first is delayed until its segment, which dates it, has arrived."""
        delay_seconds = _INITIAL_DELAY_SECONDS if self._release_offset == -math.inf else 0
        catch_up_seconds = _CATCH_UP_RATE * (position - self._released_position)
        self._release_offset = max(self._release_offset - catch_up_seconds, arrival_time + delay_seconds - position)
        return position + self._release_offset

    def estimate_capture_time(self, position: float) -> float:
        """Return the capture time of a released packet, assuming that a segment's last packet arrives with no delay."""
        step, self._released_position = position - self._released_position, position
        error = self._newest_offset - self._capture_offset
        if abs(error) <= _MAX_LAG_SECONDS:
            self._capture_offset += min(max(error, -_CORRECTION_RATE * step), _DRIFT_RATE * step)
        else:
            self._capture_offset = self._newest_offset
        return position + min(self._capture_offset, self._release_offset)
