import itertools

import pytest

from crosscam.common.timing import Stopwatch


def test_stopwatch_sums_seconds_and_counts_by_stage_despite_exception():
    stopwatch = Stopwatch(itertools.count().__next__)
    with stopwatch("detect", 3), stopwatch("decode"):
        pass
    with pytest.raises(KeyError), stopwatch("detect"):
        raise KeyError
    assert stopwatch.get_totals() == {"detect": (4, 4), "decode": (1, 1)}
