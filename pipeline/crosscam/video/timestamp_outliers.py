"""Repairing timestamp outliers: frames whose timestamps are inconsistent with those of the surrounding frames."""

import dataclasses
import itertools
import statistics
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from crosscam.video.decoding import DecodedFrame

INITIAL_FRAME_COUNT = 12
"""The number of frames from which the first timestamp is estimated."""
_LOOKAHEAD_FRAME_COUNT = 16
_MAX_TRAILING_OUTLIERS = 5
_JITTER_FRAMES = 2
_MIN_LARGE_JUMP_SECONDS, _MIN_LARGE_JUMP_FRAMES = 2.0, 10
"""At either end of a recording, an outlier is indistinguishable from a pause. A smaller jump there is a pause."""


def is_large_jump(jump_seconds: float, period: float) -> bool:
    return jump_seconds > max(_MIN_LARGE_JUMP_SECONDS, _MIN_LARGE_JUMP_FRAMES * period)


def estimate_first_timestamp(timestamps: Sequence[float]) -> float:
    """Return `timestamps[0]`, or the value extrapolated from the others if it is an outlier."""
    steps = [later - earlier for earlier, later in itertools.pairwise(timestamps)]
    if len(steps) < 3 or (period := statistics.median_low(steps)) <= 0:
        return timestamps[0]
    estimate = statistics.median_low(timestamp - index * period for index, timestamp in enumerate(timestamps))
    is_too_late = timestamps[0] > estimate + period and min(timestamps[1:]) <= timestamps[0]
    return estimate if is_too_late or is_large_jump(estimate - timestamps[0], period) else timestamps[0]


def repair_timestamps(
    frames: Iterator[DecodedFrame], frame_seconds: float, first_timestamp: float | None
) -> Iterator[DecodedFrame]:
    """Yield `frames` with short runs of outliers interpolated between their neighbours. Longer runs are unchanged.

    `first_timestamp`, if known, replaces that of the first frame. Frames are read ahead only after a jump.
    """
    lookahead = deque[DecodedFrame]()
    previous_timestamp = None if first_timestamp is None else first_timestamp - frame_seconds
    period = frame_seconds
    while frame := lookahead.popleft() if lookahead else next(frames, None):
        if first_timestamp is not None:
            frame, first_timestamp = dataclasses.replace(frame, timestamp=first_timestamp, frame_count=1), None
        elif previous_timestamp is not None and frame.timestamp is not None:
            if 0 < (step := frame.timestamp - previous_timestamp) <= (frame.frame_count + _JITTER_FRAMES) * period:
                period = max(frame_seconds, step / frame.frame_count)
            else:
                lookahead.extend(itertools.islice(frames, _LOOKAHEAD_FRAME_COUNT - len(lookahead)))
                estimate = _estimate_timestamp(previous_timestamp, period, [frame, *lookahead])
                frame = dataclasses.replace(frame, timestamp=estimate)
        previous_timestamp = frame.timestamp
        yield frame


@dataclass(frozen=True)
class _Sample:
    distance: int
    """In frames, from the last frame with a trusted timestamp."""
    timestamp: float
    residual: float
    """`timestamp` minus its extrapolation from that frame."""


def _estimate_timestamp(previous_timestamp: float, period: float, frames: Sequence[DecodedFrame]) -> float:
    """Return the timestamp for `frames[0]`, whose own does not follow `previous_timestamp` at intervals of `period`."""
    distances = itertools.accumulate(frame.frame_count for frame in frames)
    first, *later_samples = [
        _Sample(distance, frame.timestamp, frame.timestamp - previous_timestamp - distance * period)
        for distance, frame in zip(distances, frames, strict=True)
        if frame.timestamp is not None
    ]
    candidates = [
        sample
        for sample in later_samples
        if sample.timestamp > previous_timestamp and (first.residual < 0 or sample.timestamp <= first.timestamp)
    ]
    min_error = min((abs(sample.residual) for sample in candidates), default=abs(first.residual))
    if min_error < abs(first.residual) / 2:
        inlier = next(sample for sample in candidates if abs(sample.residual) <= min_error + period)
        return previous_timestamp + (inlier.timestamp - previous_timestamp) * first.distance / inlier.distance
    is_trailing = len(frames) <= _MAX_TRAILING_OUTLIERS and is_large_jump(first.residual, period)
    return first.timestamp - first.residual if is_trailing else first.timestamp


@dataclass
class _Run:
    """Consecutive packets with no large jump between their timestamps."""

    first_index: int
    last_index: int
    first_timestamp: float
    last_timestamp: float


def find_cancelled_jumps(timestamps: Iterable[float], period: float) -> list[float]:
    """Return the end timestamp of each large forward jump that the previous or next jump cancels.

    Such a pair of jumps encloses a run of outliers that is too long for `repair_timestamps`, and is not a pause.
    `timestamps` are those of a whole recording's packets, in file order.
    """
    runs: list[_Run] = []
    for index, timestamp in enumerate(timestamps):
        if runs and not is_large_jump(abs(timestamp - runs[-1].last_timestamp), period):
            runs[-1].last_index, runs[-1].last_timestamp = index, timestamp
        else:
            runs.append(_Run(index, index, timestamp, timestamp))
    # Short runs are outliers that `repair_timestamps` handles, or B-frames that were reordered across a pause.
    runs = [run for run in runs if run.last_index - run.first_index >= _MAX_TRAILING_OUTLIERS]
    end_timestamps, unpaired_seconds, unpaired_end = [], 0.0, 0.0
    for before, after in itertools.pairwise(runs):
        jump_seconds = after.first_timestamp - before.last_timestamp - (after.first_index - before.last_index) * period
        if not is_large_jump(abs(jump_seconds), period):
            continue
        if is_large_jump(abs(jump_seconds + unpaired_seconds), period):
            unpaired_seconds, unpaired_end = jump_seconds, after.first_timestamp
        else:
            end_timestamps.append(after.first_timestamp if jump_seconds > 0 else unpaired_end)
            unpaired_seconds = 0.0
    return end_timestamps
