"""The ingest side of `enters` and `stays` rules: detecting the tracks in a rule's camera or zone."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from crosscam.config.site import Rule
from crosscam.detection.detections import Detections
from crosscam.detection.zones import remove_ignored_detections
from crosscam.embedding.crop_sampler import download_crop
from crosscam.embedding.jpeg import encode_crop_jpeg
from crosscam.messages.types import Presence
from crosscam.tracking.tracker import TrackedBox
from crosscam.video.frame import Frame

_REPORT_INTERVAL_SECONDS = 1.0
_TRACK_TIMEOUT_SECONDS = 60


@dataclass
class _TrackState:
    last_time: float = 0.0
    report_times: dict[str, float] = field(default_factory=dict)


class PresenceDetector:
    """Reports a track when it enters a zone, and each second while it stays there."""

    def __init__(self) -> None:
        self._tracks_by_camera: dict[str, dict[int, _TrackState]] = {}

    def process_frame(self, rules: Sequence[Rule], frame: Frame, boxes: Iterable[TrackedBox]) -> list[Presence]:
        """Return the due presences. Publish them after the frame's observations, which introduce new tracks."""
        rules = [rule for rule in rules if rule.when in ("enters", "stays") and rule.applies_to_camera(frame.camera)]
        previous_tracks = self._tracks_by_camera.get(frame.camera, {}).items()
        tracks = {
            track_id: track
            for track_id, track in previous_tracks
            if frame.time - track.last_time < _TRACK_TIMEOUT_SECONDS
        }
        self._tracks_by_camera[frame.camera] = tracks
        presences = []
        for box in (box for box in boxes if rules and box.time == frame.time):
            track = tracks.setdefault(box.track, _TrackState())
            track.last_time = frame.time
            for rule in rules:
                is_due = frame.time - track.report_times.get(rule.label, -np.inf) >= _REPORT_INTERVAL_SECONDS - 1e-3
                if is_due and _is_in_zone(rule, frame, box):
                    track.report_times[rule.label] = frame.time
                    presences.append(_create_presence(rule, frame, box))
        return presences


def _is_in_zone(rule: Rule, frame: Frame, box: TrackedBox) -> bool:
    return not rule.zone or not len(
        remove_ignored_detections([rule.zone], Detections(box.box[None], np.ones(1)), frame.size).boxes
    )


def _create_presence(rule: Rule, frame: Frame, box: TrackedBox) -> Presence:
    crop_jpeg = encode_crop_jpeg(download_crop(frame.image, box.box))
    return Presence(
        rule.label, frame.camera, box.track, box.time, tuple(box.box.round(1).tolist()), box.score, crop_jpeg
    )
