"""Batching each camera's trajectory points for the matcher."""

from collections import defaultdict
from collections.abc import Iterable

from crosscam.messages.types import TrajectoryBatch, TrajectoryPoint
from crosscam.tracking.tracker import TrackedBox

_INTERVAL_SECONDS = 0.39


class TrajectoryBatcher:
    """Receives each camera's frames in order. Send a frame's batch after its observations."""

    def __init__(self) -> None:
        self._points: dict[str, list[tuple[int, TrajectoryPoint]]] = defaultdict(list)

    def add_frame(self, camera: str, time: float, boxes: Iterable[TrackedBox]) -> list[TrajectoryBatch]:
        """Return the camera's batch if it is due. Boxes in a crossing are left out, as they may show either person."""
        points = self._points[camera]
        points += [(box.track, box.point) for box in boxes if box.point and not box.is_crossing]
        if not points or abs(time - points[0][1].time) < _INTERVAL_SECONDS:
            return []
        return [TrajectoryBatch(camera, time, tuple(self._points.pop(camera)))]
