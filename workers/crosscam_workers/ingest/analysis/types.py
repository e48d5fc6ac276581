"""The jobs, plans and results of an analyser. All of these types can be pickled."""

import math
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from crosscam.config.site import CameraSettings, Rule
from crosscam.messages.types import Observation, Presence, Preview
from crosscam.tracking.tracker import TrackedBox
from crosscam.video.frame import FrameReader
from crosscam.video.health import CameraHealth


@dataclass(frozen=True)
class FrameResult:
    camera: str
    number: int
    time: float
    boxes: list[TrackedBox]
    observations: list[Observation] = field(default_factory=list)
    presences: list[Presence] = field(default_factory=list)
    preview: Preview | None = None


Publish = Callable[[list[FrameResult]], None]


@dataclass(frozen=True)
class ReplayJob:
    readers: Sequence[FrameReader]
    rules: tuple[Rule, ...] = ()
    track_offset: int = 0
    seconds: float = math.inf
    """The maximum duration to read from each recording."""


@dataclass(frozen=True)
class LivePlan:
    """The cameras to analyse in real time. Each plan replaces the previous one."""

    cameras: Mapping[str, tuple[CameraSettings, float]] = field(default_factory=dict)
    """By camera name: the settings, and the site time at which a recording starts playing."""
    clock_offset: float = 0.0
    """The site time minus `time.monotonic()`, which is the same in all processes of a machine."""
    rules: tuple[Rule, ...] = ()
    previewed: frozenset[str] = frozenset()
    """The cameras that a console is showing."""


@dataclass(frozen=True)
class AnalysisStatus:
    """The status of the current or most recent job."""

    cameras: Mapping[str, CameraHealth] = field(default_factory=dict)
    footage_seconds: float = 0.0
    cpu_seconds: float = 0.0
    stages: Mapping[str, tuple[float, int]] = field(default_factory=dict)
    """Seconds and item count by stage."""
    stalled_seconds: float = 0.0
    """How long frames have been in the loop without any stage finishing."""
    outage: str | None = None
    """Why no process is analysing, while all of them are being restarted."""

    @property
    def failures(self) -> dict[str, str]:
        """The cause for each camera that ended with an error."""
        return {name: health.problem or "" for name, health in self.cameras.items() if health.state == "failed"}


@dataclass(frozen=True)
class ModelSummary:
    embedder_tag: str
    detector_precision: str
    embedder_precision: str
    decoder: str


class Analyser(Protocol):
    summary: ModelSummary

    def replay(self, job: ReplayJob, publish: Publish, stop: threading.Event) -> None:
        """Publish the results of all frames, ordered by capture time and then by the index of their reader."""

    def serve(self, publish: Publish, stop: threading.Event, reserve_track_offset: Callable[[], int]) -> None:
        """Analyse the planned cameras until `stop` is set. Each process reserves its own track offset."""

    def set_plan(self, plan: LivePlan) -> None: ...

    def get_status(self) -> AnalysisStatus: ...
