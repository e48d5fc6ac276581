"""The people in one frame, and their conversion to the types of supervision and Ultralytics."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from crosscam.api.detections import is_ultralytics_results, unwrap_results
from crosscam.api.errors import ArgumentTypeError, ArgumentValueError
from crosscam.common.arrays import Floats, Integers
from crosscam.common.process_state import isolate_imports

if TYPE_CHECKING:
    import supervision
    from ultralytics.engine.results import Results

NO_DETECTION = -1


@dataclass(frozen=True, eq=False)
class TrackingResult:
    """Each array has one row for each tracked person in the frame."""

    boxes: Floats
    """N × (left, top, right, bottom), in pixels, clipped to the frame."""
    scores: Floats
    """The detector's confidence, from 0 to 1."""
    track_ids: Integers
    """Numbered from 1 within each camera. A person who leaves and returns gets a new track."""
    identities: Integers
    """Numbered from 1 over all cameras. These are the current estimates, which later frames can revise."""
    detection_indices: Integers
    """The row of each box in the caller's detections for this frame, or -1 if the caller gave none."""

    def __len__(self) -> int:
        return len(self.boxes)

    def to_supervision(self, detections: "supervision.Detections | None" = None) -> "supervision.Detections":
        """Return detections with the identities as `tracker_id`, and the track ids as `data["track_id"]`.

        Pass the `detections` that were given to `update` to keep their masks, classes and other fields.
        """
        if detections is None:
            import supervision

            class_ids, data = np.zeros(len(self), int), {"class_name": np.full(len(self), "person")}
            tracked = supervision.Detections(self.boxes.copy(), None, self.scores.copy(), class_ids, data=dict(data))
        else:
            tracked = self._select_rows(detections)
        tracked.tracker_id, tracked.data["track_id"] = self.identities.copy(), self.track_ids.copy()
        return tracked

    def to_ultralytics(self, source: Any) -> "Results":
        """Return Ultralytics results with the identities as `boxes.id`.

        `source` is the results that were given to `update`, whose masks and keypoints are kept, or a BGR frame.
        """
        source = unwrap_results(source)
        if is_ultralytics_results(source):
            tracked = self._select_rows(source)
            classes = tracked.boxes.cpu().numpy().cls
        elif isinstance(source, np.ndarray):
            from crosscam.detection.ultralytics_import import Results

            tracked, classes = Results(source, path="", names={0: "person"}), np.zeros(len(self))
        else:
            raise ArgumentTypeError(f"source must be Ultralytics results or a BGR array, got {type(source).__name__}")
        with isolate_imports():
            import torch

        rows = torch.tensor(np.column_stack([self.boxes, self.identities, self.scores, classes]), dtype=torch.float32)
        tracked.update(boxes=rows.to(getattr(getattr(tracked.boxes, "data", None), "device", "cpu")))
        return tracked

    def _select_rows(self, detections: Any) -> Any:
        if ((self.detection_indices == NO_DETECTION) | (self.detection_indices >= len(detections))).any():
            raise ArgumentValueError("expected the detections that were given to update() as boxes for this frame")
        return detections[self.detection_indices]
