"""Trajectories as arrays with one row for each `TrajectoryPoint`, and the matching of simultaneous points."""

import numpy as np

from crosscam.common.arrays import Floats, Integers

TIME, POSITION, HEIGHT, VELOCITY, FOOT_ERROR = 0, slice(1, 3), 3, slice(4, 6), 6
"""The columns of a trajectory."""
EMPTY_TRAJECTORY: Floats = np.zeros((0, 7))
TRAJECTORY_SECONDS = 120
"""How long the matcher keeps a point. It keeps them in memory only."""
_MAX_EXTRAPOLATION_SECONDS = 0.6


def expand_ranges(starts: Integers, ends: Integers) -> tuple[Integers, Integers]:
    """Return all pairs (i, j) with starts[i] <= j < ends[i], as two arrays."""
    counts = np.maximum(ends - starts, 0)
    first = np.arange(len(starts)).repeat(counts)
    return first, np.arange(len(first)) + (starts - counts.cumsum() + counts)[first]


def pair_simultaneous_points(first: Floats, second: Floats, clock_offset: float) -> tuple[Integers, Integers, Floats]:
    """Pair each point of `first` with every point in the nearest frame of `second`.

    `clock_offset` is how many seconds later the second camera stamps the same instant. Return the row indices into
    both, and the paired points of `second`, extrapolated to the times of the first.
    """
    order = second[:, TIME].argsort(kind="stable")
    frame_times, frame_starts = np.unique(second[order, TIME], return_index=True)
    times = first[:, TIME] + clock_offset
    frames = np.searchsorted((frame_times[1:] + frame_times[:-1]) / 2, times)
    starts, ends = frame_starts[frames], np.append(frame_starts, len(second))[frames + 1]
    is_near = np.abs(times - frame_times[frames]) <= _MAX_EXTRAPOLATION_SECONDS
    first_rows, second_rows = expand_ranges(starts, ends * is_near)
    paired = second[order[second_rows]]
    paired[:, POSITION] += paired[:, VELOCITY] * (times[first_rows] - paired[:, TIME])[:, None]
    return first_rows, order[second_rows], paired
