import json

from crosscam.messages.types import Event
from crosscam_workers.offline.results import RunResults


def test_event_line_has_every_field_of_event_in_order():
    event, results = Event("1", "split", 9.0, 2, 1, "door", 3, 4.0, 5.0, 0.5, True), RunResults(["door"])
    results.add_events([event])
    assert list(results.read_event_lines()) == [json.dumps(vars(event)) + "\n"]
