"""Reporting of each tracklet's end time, because its last crop can be much earlier than its last box."""

from collections.abc import Iterable
from dataclasses import dataclass

from crosscam.messages.types import Observation, TrackUpdate
from crosscam.tracking.tracker import TrackedBox

_INTERVAL_SECONDS = 3.0
"""Longer than the usual time between crops, so that most tracks need only their last update."""
_EXPIRY_SECONDS = 60


@dataclass(slots=True)
class _OpenTracklet:
    start_time: float
    last_box_time: float
    reported_time: float


class TrackUpdater:
    """Receives each camera's frames in order. Send a frame's updates after its observations."""

    def __init__(self) -> None:
        self._cameras: dict[str, dict[int, _OpenTracklet]] = {}
        self._last_sweep_time = 0.0

    def add_frame(
        self, camera: str, time: float, boxes: Iterable[TrackedBox], observations: Iterable[Observation]
    ) -> list[TrackUpdate]:
        tracklets, updates = self._cameras.setdefault(camera, {}), []
        for observation in observations:
            previous = tracklets.get(observation.track)
            if previous and previous.start_time != observation.since:
                previous.last_box_time = min(previous.last_box_time, observation.since)
                updates += _take_update(camera, observation.track, previous)
            tracklets[observation.track] = _OpenTracklet(observation.since, observation.time, observation.time)
        for box in boxes:
            if tracklet := tracklets.get(box.track):
                tracklet.last_box_time = max(tracklet.last_box_time, box.time)
        for track, tracklet in list(tracklets.items()):
            if tracklet.last_box_time < time or time - tracklet.reported_time >= _INTERVAL_SECONDS:
                updates += _take_update(camera, track, tracklet)
            if time - tracklet.last_box_time > _EXPIRY_SECONDS:
                del tracklets[track]
        if abs(time - self._last_sweep_time) >= _INTERVAL_SECONDS:  # covers cameras without new frames
            self._last_sweep_time = time
            updates += self.flush(before=time - _INTERVAL_SECONDS)
        return updates

    def flush(self, before: float = float("inf")) -> list[TrackUpdate]:
        """Return the pending updates of the tracks whose last box is earlier than `before`."""
        return [
            update
            for camera, tracklets in self._cameras.items()
            for track, tracklet in tracklets.items()
            if tracklet.last_box_time < before
            for update in _take_update(camera, track, tracklet)
        ]


def _take_update(camera: str, track: int, tracklet: _OpenTracklet) -> list[TrackUpdate]:
    if tracklet.last_box_time <= tracklet.reported_time:
        return []
    tracklet.reported_time = tracklet.last_box_time
    return [TrackUpdate(camera, track, tracklet.start_time, tracklet.last_box_time)]
