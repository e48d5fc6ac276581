import numpy as np
import pytest

from crosscam.linking.confirmation import is_confirmed
from crosscam.messages.types import Event
from crosscam.tracking.tracker import TrackedBox
from crosscam_workers.offline.results import RunResults


@pytest.mark.parametrize(("tracked_seconds", "expected"), [(0, True), (0.2, False), (1.4, False), (1.5, True)])
def test_is_confirmed_rejects_fragments_but_not_still_images(tracked_seconds, expected):
    assert is_confirmed(tracked_seconds) == expected


def test_fragment_is_listed_only_after_merge():
    results, box = RunResults(["door", "hall"]), np.array([0.0, 0, 40, 100])
    for identity, camera, frame_count in ((1, "door", 20), (2, "hall", 4)):
        boxes = [TrackedBox(1, frame + 1, frame / 5, box, 0.9, 0, False, np.zeros(2)) for frame in range(frame_count)]
        results.add_boxes(camera, boxes)
        results.add_events([Event(camera, "appearance", 0, identity, None, camera, 1, 0.0)])
    assert results.list_visit_intervals() == {1: {"door": [(0, 3.8)]}}
    results.add_events([Event("merge", "merge", 4, 1, 2)])
    assert results.list_visit_intervals() == {1: {"door": [(0, 3.8)], "hall": [(0, 0.6)]}}
