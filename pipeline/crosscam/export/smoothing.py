"""Removing the detector's jitter from tracked boxes."""

import itertools

import numpy as np

from crosscam.common.arrays import Floats
from crosscam.common.mot_rows import BOX, IDENTITY, TIME

SMOOTHING_RADIUS_SECONDS = 1.0
_KERNEL_SECONDS = 0.35


def smooth_tracks(tracked: Floats) -> Floats:
    """Return a copy of an unlabelled box table, with a line fitted through the nearby boxes of each box's track.

    The neighbours have Gaussian weights. A box that moves at constant velocity is unchanged.
    """
    order = np.lexsort((tracked[:, TIME], tracked[:, IDENTITY]))
    tracks, times, boxes = tracked[order, IDENTITY], tracked[order, TIME], tracked[order, BOX]
    moments, sums = np.zeros((3, len(order), 1)), np.zeros((2, *boxes.shape))
    moments[0], sums[0] = 1, boxes
    for shift in itertools.count(1):
        gaps = (times[shift:] - times[:-shift])[:, None]
        is_near = (tracks[shift:] == tracks[:-shift])[:, None] & (gaps < SMOOTHING_RADIUS_SECONDS - 1e-3)
        if not is_near.any():
            break
        weights = is_near * np.exp(-0.5 * (gaps / _KERNEL_SECONDS) ** 2)
        for own, other, offsets in (
            (slice(-shift), slice(shift, None), gaps),
            (slice(shift, None), slice(-shift), -gaps),
        ):
            terms = np.array([weights, weights * offsets, weights * offsets**2])
            moments[:, own] += terms
            sums[:, own] += terms[:2] * boxes[other]
    spread = moments[2] + 1e-12
    fitted = (spread * sums[0] - moments[1] * sums[1]) / (spread * moments[0] - moments[1] ** 2)
    smoothed = tracked.copy()
    smoothed[order, BOX] = np.where((fitted[:, 2:] > fitted[:, :2]).all(1, keepdims=True), fitted.clip(0), boxes)
    return smoothed
