"""The rule engine's state, which limits each visit to one alert regardless of its duration."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import ClassVar

from crosscam.messages.alert import Alert
from crosscam.messages.types import TrackletKey


@dataclass(eq=False)
class Visit:
    """One person's stay at one camera under one rule. With no `tracks`, it is one outage of the camera."""

    WIRE_FIELDS: ClassVar[tuple[str, ...]] = (
        "rule", "when", "camera", "watch", "tracks", "opened", "unbroken_since", "seen", "basis", "alerted",
    )  # fmt: skip

    rule: str
    when: str
    camera: str
    watch: str | None
    tracks: list[int]
    opened: float
    unbroken_since: float
    """The start of the current run of presences without a gap, from which `stays` counts."""
    seen: float
    """The time of the latest presence or crop."""
    basis: TrackletKey | None = None
    """The tracklet that triggered the alert."""
    alerted: bool = False

    @property
    def id(self) -> str:
        hashed_fields = self.rule, self.camera, self.watch, self.tracks[:1], float(self.opened)
        return hashlib.blake2b(repr(hashed_fields).encode(), digest_size=10).hexdigest()

    def create_withdrawal(self, time: float, identity: int) -> Alert:
        assert self.basis
        return Alert(
            id=f"{self.id}-withdrawn",
            rule=self.rule,
            when=self.when,
            camera=self.basis.camera,
            time=time,
            confidence=0.0,
            identity=identity,
            track=self.basis.track,
            since=self.basis.since,
            watch=self.watch,
            withdraws=self.id,
        )


class VisitStore:
    def __init__(self, stored_visits: Iterable[Visit] = ()) -> None:
        self._visits_by_camera: dict[str, dict[Visit, None]] = {}
        self._changes: dict[Visit, bool] = {}
        for visit in sorted(stored_visits, key=lambda visit: visit.opened):
            self._visits_by_camera.setdefault(visit.camera, {})[visit] = None

    def __iter__(self) -> Iterator[Visit]:
        return iter([visit for visits in self._visits_by_camera.values() for visit in visits])

    def find_visits(self, camera: str, rule: str) -> list[Visit]:
        return [visit for visit in self._visits_by_camera.get(camera, ()) if visit.rule == rule]

    def save_visit(self, visit: Visit) -> None:
        self._visits_by_camera.setdefault(visit.camera, {})[visit] = None
        self._changes[visit] = True

    def close_visit(self, visit: Visit) -> None:
        del self._visits_by_camera[visit.camera][visit]
        self._changes[visit] = False

    def take_changes(self) -> dict[Visit, bool]:
        """Return the visits that changed since the last call, each mapped to whether it is still open."""
        changes, self._changes = self._changes, {}
        return changes
