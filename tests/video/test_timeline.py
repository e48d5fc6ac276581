from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crosscam.video.timeline import LiveTimeline, RecordingTimeline


@given(st.lists(st.none() | st.integers(-10_000, 10_000).map(lambda tick: tick / 25), min_size=2))
def test_capture_time_increases_for_any_timestamps(timestamps):
    for compute_time in (
        RecordingTimeline(5, 0.04).compute_capture_time,
        partial(LiveTimeline().compute_capture_time, arrival_time=1000.0),
    ):
        assert (np.diff([compute_time(timestamp) for timestamp in timestamps]) > 0).all()


def test_live_timeline_is_anchored_again_after_jump():
    times = map(
        LiveTimeline().compute_capture_time, (7, 7.1, 9000, 9000.1, 3, 3.1), (100, 100.3, 100.4, 100.5, 100.6, 100.8)
    )
    assert list(times) == pytest.approx([100, 100.1, 100.4, 100.5, 100.6, 100.7], abs=1e-3)


def test_live_capture_time_never_exceeds_arrival_time():
    timeline = LiveTimeline()
    assert max(timeline.compute_capture_time(timestamp / 10, 100) for timestamp in range(15)) == pytest.approx(
        100, abs=0.01
    )
    assert timeline.compute_capture_time(1.5, 100.5) == pytest.approx(100.1, abs=0.01)
