"""How likely a person seen by one camera is to be seen by another, and after how long. It is learned without labels."""

from collections.abc import Collection
from typing import NamedTuple, TypeVar

import numpy as np

from crosscam.common.arrays import Floats, Integers

CameraPair = tuple[str, str]
"""In alphabetical order. A camera also pairs with itself, for people who return."""
_Record = TypeVar("_Record")
_MAX_RECORD_COUNT = 256
_BIN_EDGES = 4.0 ** np.arange(1, 6)
BIN_SECONDS = np.array([16.0, 24, 96, 384, 1536, 6144])
"""The width of each bin of gaps, counting both directions. The first also holds simultaneous tracklets."""
_BIN_KERNEL = np.exp(-2.0 * np.subtract.outer(*[np.arange(len(BIN_SECONDS))] * 2) ** 2)
_BIN_KERNEL /= _BIN_KERNEL.sum(1, keepdims=True)
_UNIFORM_LINK_COUNT = 3
"""The distribution over the bins starts as if this many links had been spread evenly over them."""


class TransitionPrior(NamedTuple):
    probability: float
    """For each bin, before anything is learned."""
    person_count: float
    """The number of people whose evidence it is worth."""


RETURN_PRIOR, CROSS_CAMERA_PRIOR = TransitionPrior(0.1, 5), TransitionPrior(0.005, 2)
"""For a camera with itself, and for two cameras, of which most pairs share nobody."""


class Comparison(NamedTuple):
    """The result of searching one camera for a person from another."""

    runner_up: float | None
    """Unused. Stored comparisons have this field."""
    link_gap: float | None
    """The seconds between the two, if there was a confident match."""


def get_camera_pair(first: str, second: str) -> CameraPair:
    return (first, second) if first <= second else (second, first)


def record_latest(records: dict[int, _Record], identity: int, record: _Record) -> bool:
    """Keep one record for each of the latest people. Return whether `record` is new."""
    is_new = identity not in records or records.pop(identity) != record
    records[identity] = record
    if len(records) > _MAX_RECORD_COUNT:
        del records[next(iter(records))]
    return is_new


def find_gap_bins(gap_seconds: Floats) -> Integers:
    return np.searchsorted(_BIN_EDGES, gap_seconds)


def estimate_transitions(link_gaps: Collection[float | None], prior: TransitionPrior) -> Floats:
    """Return, for each bin of gaps, the probability that a person is seen by both cameras with such a gap.

    `link_gaps` has one element for each person who was searched for, and None for those who were not found.
    """
    gaps = np.array([gap for gap in link_gaps if gap is not None])
    # One match is left out: it may be an impostor, and must not raise its own prior.
    counts = _BIN_KERNEL[find_gap_bins(gaps)].sum(0) * (1 - 1 / max(len(gaps), 1))
    counts += _UNIFORM_LINK_COUNT * (counts.mean() - counts) / (len(gaps) + _UNIFORM_LINK_COUNT)
    return (counts + prior.person_count * prior.probability) / (len(link_gaps) + prior.person_count)
