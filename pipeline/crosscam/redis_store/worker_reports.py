"""The JSON reports that workers publish each second about themselves and their cameras."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

from crosscam.redis_store.keys import Keys
from crosscam.redis_store.lease import LEASE_SECONDS, Commands, build_key_expiry, run_batch
from crosscam.redis_store.playback import build_playback_renewal

_WORKER_REPORT_TTL_SECONDS = 60
_CAMERA_REPORT_TTL_SECONDS = 86_400


class _Report:
    WIRE_FIELDS: ClassVar[tuple[str, ...]]

    def to_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.WIRE_FIELDS}

    @classmethod
    def from_json(cls, content: bytes) -> Self:
        fields = json.loads(content)
        return cls(**{name: fields[name] for name in cls.WIRE_FIELDS if name in fields})


@dataclass(frozen=True)
class WorkerReport(_Report):
    WIRE_FIELDS: ClassVar[tuple[str, ...]] = (
        "name", "role", "process", "embedder", "state", "problem", "seen", "counts",
    )  # fmt: skip

    name: str
    role: str
    process: int
    embedder: str
    state: str
    """`starting`, `active`, `standby`, `blocked`, `stalled` or `failed`."""
    problem: str | None
    seen: float
    """The site time of the report."""
    counts: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class CameraReport(_Report):
    WIRE_FIELDS: ClassVar[tuple[str, ...]] = (
        "name", "state", "problem", "worker", "seen", "last_frame", "frames", "dropped", "damaged", "reconnects",
        "queued",
    )  # fmt: skip

    name: str
    state: str
    """`CameraHealth.state`, or `unserved` if the camera is assigned to no worker."""
    problem: str | None = None
    worker: str | None = None
    seen: float = 0.0
    """The site time of the report."""
    last_frame: float | None = None
    frames: int = 0
    dropped: int = 0
    damaged: int = 0
    reconnects: int = 0
    queued: int = 0


def read_workers(client: Any, keys: Keys, now: float) -> list[WorkerReport]:
    """Return the reports that are less than `LEASE_SECONDS` old, sorted by worker name."""
    reports = map(WorkerReport.from_json, client.hvals(keys.workers))
    return sorted((report for report in reports if now - report.seen < LEASE_SECONDS), key=lambda report: report.name)


def write_worker_report(client: Any, keys: Keys, report: WorkerReport) -> None:
    """Store `report`, and delete the expired reports of other workers."""
    commands: Commands = [
        ("HDEL", keys.workers, name)
        for name, content in client.hgetall(keys.workers).items()
        if report.seen - json.loads(content)["seen"] > _WORKER_REPORT_TTL_SECONDS
    ]
    commands.append(("HSET", keys.workers, report.name, json.dumps(report.to_dict())))
    run_batch(client, keys, [*commands, build_key_expiry(keys.workers, _WORKER_REPORT_TTL_SECONDS)])


def delete_worker_report(client: Any, keys: Keys, worker_name: str) -> None:
    client.hdel(keys.workers, worker_name)


def read_cameras(client: Any, keys: Keys, now: float) -> dict[str, CameraReport]:
    """Return the reports by camera name. A stale report becomes `unserved`, unless its recording has ended."""
    reports = map(CameraReport.from_json, client.hvals(keys.cameras))
    return {
        report.name: report
        if now - report.seen < LEASE_SECONDS or report.state == "ended"
        else CameraReport(report.name, "unserved", last_frame=report.last_frame)
        for report in sorted(reports, key=lambda report: report.name)
    }


def write_camera_reports(
    client: Any, keys: Keys, reports: Iterable[CameraReport], removed_cameras: Iterable[str]
) -> None:
    """Store `reports`, renew their playback start times, and delete the reports of `removed_cameras`."""
    commands: Commands = [("HDEL", keys.cameras, name) for name in removed_cameras]
    for report in reports:
        commands.append(("HSET", keys.cameras, report.name, json.dumps(report.to_dict())))
        commands.append(build_playback_renewal(keys, report.name))
    run_batch(client, keys, [*commands, build_key_expiry(keys.cameras, _CAMERA_REPORT_TTL_SECONDS)])
