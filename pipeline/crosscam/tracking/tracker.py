"""Motion-based tracking within one camera.

Motion cannot resolve identities after two people cross, so the tracker flags ambiguous boxes. The segments between
them are tracklets, which the matcher compares by appearance.
"""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from crosscam.common.arrays import Floats, Integers
from crosscam.config.site import TrackerSettings
from crosscam.detection.detections import Detections, compute_areas, compute_intersection_matrix, compute_iou_matrix
from crosscam.detection.roi_planner import ActiveTracks
from crosscam.messages.types import TrajectoryPoint
from crosscam.tracking.kalman_filter import BoxKalmanFilter

_CROSSING_IOU = 0.3
_CROSSING_OCCLUDED_FRACTION = 0.6
_AMBIGUOUS_GAP_SECONDS = 0.5
_LOW_SCORE_MIN_IOU = 0.6
_DUPLICATE_AREA_FRACTION = 0.85


@dataclass(frozen=True)
class TrackedBox:
    track: int
    frame: int
    time: float
    box: Floats
    score: float
    occluded_fraction: float
    """The largest fraction of the box's area that another person's box overlaps."""
    is_crossing: bool
    """Whether an identity switch is possible: the box overlaps a track, is mostly occluded, or follows a gap."""
    velocity: Floats
    """The velocity of the centre, in box heights per second."""
    point: TrajectoryPoint | None = None
    """The position of the feet. `locate_feet` sets it."""


@dataclass
class _Track:
    kalman_filter: BoxKalmanFilter
    start_time: float
    box: Floats
    score: float = 0.0
    """The score of `box`, the track's most recent detection."""
    track_id: int = 0
    """Zero until the track is confirmed."""
    pending_boxes: list[TrackedBox] = field(default_factory=list)


class Tracker:
    """Matches high-score detections first, then low-score ones, as in ByteTrack (Zhang et al., 2022)."""

    def __init__(self, settings: TrackerSettings, track_offset: int = 0) -> None:
        """Number the tracks from `track_offset` + 1."""
        self._settings = settings
        self._tracks: list[_Track] = []
        self._last_track_id = track_offset
        self._previous_time = -np.inf

    def get_active_tracks(self, time: float) -> ActiveTracks:
        tracks = [track for track in self._tracks if self._is_alive(track, time)]
        last_boxes = np.array([track.box for track in tracks]).reshape(-1, 4)
        predicted_boxes = np.array([track.kalman_filter.predict(time)[0] for track in tracks]).reshape(-1, 4)
        return ActiveTracks(
            Detections(last_boxes, np.array([track.score for track in tracks])),
            np.hstack([np.minimum(last_boxes, predicted_boxes)[:, :2], np.maximum(last_boxes, predicted_boxes)[:, 2:]]),
            np.array([track.track_id and track.kalman_filter.time == self._previous_time for track in tracks], bool),
        )

    def end_tracks(self) -> None:
        """Drop all tracks. Their ids are not reused."""
        self._tracks, self._previous_time = [], -np.inf

    def update(self, frame: int, time: float, detections: Detections) -> list[TrackedBox]:
        """Return this frame's boxes. A newly confirmed track also returns its earlier boxes, oldest first."""
        self._tracks = [track for track in self._tracks if self._is_alive(track, time)]
        if not self._tracks and not len(detections.boxes):
            self._previous_time = time
            return []
        predictions = [track.kalman_filter.predict(time) for track in self._tracks]
        predicted_boxes = np.array([box for box, _ in predictions]).reshape(-1, 4)
        matches = self._match_detections(
            predicted_boxes, np.array([deviation for _, deviation in predictions]).reshape(-1, 2), detections
        )
        for index in self._find_new_detections(detections, list(matches.values())):
            matches[len(self._tracks)] = index
            self._tracks.append(_Track(BoxKalmanFilter(detections.boxes[index], time), time, detections.boxes[index]))
        boxes = np.vstack([predicted_boxes, np.zeros((len(self._tracks) - len(predicted_boxes), 4))])
        boxes[list(matches)] = detections.boxes[list(matches.values())]
        is_other = ~np.eye(len(boxes), dtype=bool)
        is_matched = np.isin(np.arange(len(boxes)), list(matches))
        intersections = compute_intersection_matrix(boxes, boxes) * (is_other & is_matched)
        occluded_fractions = intersections.max(1, initial=0) / compute_areas(boxes)
        is_crossing = (compute_iou_matrix(boxes, boxes) * is_other).max(1, initial=0) > _CROSSING_IOU
        is_crossing |= occluded_fractions > _CROSSING_OCCLUDED_FRACTION
        reported = []
        for row, index in sorted(matches.items()):
            track = self._tracks[row]
            was_lost = self._previous_time > track.kalman_filter.time < time - _AMBIGUOUS_GAP_SECONDS
            if time > track.start_time:
                track.kalman_filter.update(boxes[row], time)
            track.box, track.score = boxes[row], float(detections.scores[index])
            velocity = track.kalman_filter.velocity[:2] / (boxes[row, 3] - boxes[row, 1])
            state = track.score, float(occluded_fractions[row]), bool(is_crossing[row] or was_lost)
            track.pending_boxes.append(TrackedBox(track.track_id, frame, time, boxes[row], *state, velocity))
            reported += self._take_pending_boxes(track, time)
        self._previous_time = time
        return reported

    def _is_alive(self, track: _Track, time: float) -> bool:
        if (
            track.kalman_filter.time == self._previous_time
            and time - track.kalman_filter.time < 2 * self._settings.lost_seconds
        ):
            return True
        return bool(track.track_id) and time - track.kalman_filter.time <= self._settings.lost_seconds

    def _match_detections(self, predicted_boxes: Floats, deviations: Floats, detections: Detections) -> dict[int, int]:
        """Map track indices to detection indices. Both boxes of a pair are expanded by the track's `deviations`."""
        margins = np.hstack([-deviations, deviations])
        buffered_iou = np.array(
            [
                compute_iou_matrix((box + margin)[None], detections.boxes + margin)[0]
                for box, margin in zip(predicted_boxes, margins, strict=True)
            ]
        ).reshape(len(predicted_boxes), len(detections.boxes))
        # Expansion raises every IoU. Adding the plain IoU favours the track with the lower uncertainty.
        match_scores = buffered_iou + compute_iou_matrix(predicted_boxes, detections.boxes)
        is_high_score = detections.scores >= self._settings.start_score
        matches: dict[int, int] = {}
        for columns, min_iou in ((is_high_score, self._settings.min_overlap), (~is_high_score, _LOW_SCORE_MIN_IOU)):
            is_allowed = (buffered_iou >= min_iou) & columns
            is_allowed[list(matches)] = False
            pairs = zip(*linear_sum_assignment(match_scores * is_allowed, maximize=True), strict=True)
            matches |= {int(row): int(column) for row, column in pairs if is_allowed[row, column]}
        return matches

    def _find_new_detections(self, detections: Detections, matched_indices: list[int]) -> Integers:
        """Return the indices of the high-score detections that do not lie mostly within a matched detection."""
        intersections = compute_intersection_matrix(detections.boxes, detections.boxes[matched_indices])
        contained_fractions = intersections.max(1, initial=0) / compute_areas(detections.boxes)
        return np.flatnonzero(
            (detections.scores >= self._settings.start_score) & (contained_fractions < _DUPLICATE_AREA_FRACTION)
        )

    def _take_pending_boxes(self, track: _Track, time: float) -> list[TrackedBox]:
        if not track.track_id:
            if time - track.start_time < self._settings.confirm_seconds:
                return []
            self._last_track_id += 1
            track.track_id = self._last_track_id
            track.pending_boxes = [replace(box, track=track.track_id) for box in track.pending_boxes]
        boxes, track.pending_boxes = track.pending_boxes, []
        return boxes
