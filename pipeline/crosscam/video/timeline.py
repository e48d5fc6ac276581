"""Mapping a stream's timestamps to strictly increasing capture times."""

import math
from collections.abc import Callable, Sequence

from crosscam.video.timestamp_outliers import is_large_jump

_MAX_LIVE_LAG_SECONDS = 2.0
_MIN_STEP_SECONDS = 1e-4
_DRIFT_SECONDS_PER_FRAME = 1e-4


class RecordingTimeline:
    """Follows the timestamps from `start_time`. Over a missing timestamp or a backward jump, it uses the nominal rate.

    A forward jump is a pause in the recording, unless `list_cancelled_jumps` returns the timestamp at which it ends.
    """

    def __init__(
        self, start_time: float, frame_seconds: float, list_cancelled_jumps: Callable[[], Sequence[float]] = tuple
    ) -> None:
        self._start_time, self._frame_seconds = start_time, frame_seconds
        self._list_cancelled_jumps = list_cancelled_jumps
        self._offset: float | None = None
        self._elapsed_seconds = -frame_seconds

    def compute_capture_time(self, timestamp: float | None, frame_count: int = 1) -> float:
        """Return the capture time of the frame that is `frame_count` frames after the previous one."""
        expected_seconds = self._elapsed_seconds + self._frame_seconds * (1 if self._offset is None else frame_count)
        if timestamp is None:
            self._elapsed_seconds = expected_seconds
        else:
            if self._offset is None or self._is_discontinuity(timestamp, self._offset):
                self._offset = expected_seconds - timestamp
            self._elapsed_seconds = timestamp + self._offset
        return self._start_time + self._elapsed_seconds

    def _is_discontinuity(self, timestamp: float, offset: float) -> bool:
        step = timestamp + offset - self._elapsed_seconds
        if is_large_jump(step, self._frame_seconds):
            errors = (abs(timestamp - jump_end) for jump_end in self._list_cancelled_jumps())
            return any(not is_large_jump(error, self._frame_seconds) for error in errors)
        return step <= 0


class LiveTimeline:
    """Follows the timestamps, anchored to the frame with the lowest latency, and anchored again after a jump.

    No capture time is later than the frame's arrival. The anchor drifts later with each frame, to follow a slow camera
    clock.
    """

    def __init__(self) -> None:
        self._offset = math.inf
        self._latest_time = -math.inf

    def compute_capture_time(self, timestamp: float | None, arrival_time: float) -> float:
        capture_time = arrival_time
        if timestamp is not None:
            self._offset += _DRIFT_SECONDS_PER_FRAME
            if not 0 <= arrival_time - (timestamp + self._offset) <= _MAX_LIVE_LAG_SECONDS:
                self._offset = arrival_time - timestamp
            capture_time = timestamp + self._offset
        self._latest_time = max(capture_time, self._latest_time + _MIN_STEP_SECONDS)
        return self._latest_time
