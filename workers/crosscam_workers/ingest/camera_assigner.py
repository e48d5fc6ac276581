"""Distributing a site's cameras among its ingest workers, with one lease per camera."""

import contextlib
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass

from crosscam.config.site import CameraSettings, Site
from crosscam.redis_store.errors import RedisError
from crosscam.redis_store.lease import Lease
from crosscam.redis_store.playback import ensure_playback_start
from crosscam.redis_store.previews import find_previewed_cameras
from crosscam.redis_store.worker_reports import CameraReport, read_cameras, read_workers, write_camera_reports
from crosscam.video.health import CameraHealth
from crosscam_workers.ingest.analysis.types import Analyser, LivePlan
from crosscam_workers.runtime.heartbeat import STALLED, WorkerHeartbeat

log = logging.getLogger("crosscam.ingest")


@dataclass(frozen=True)
class _Assignment:
    settings: CameraSettings
    start_time: float
    """The site time at which a recording starts playing."""
    lease: Lease


class CameraAssigner:
    def __init__(self, heartbeat: WorkerHeartbeat, get_site: Callable[[], Site], analyser: Analyser) -> None:
        self._worker_name, self._context = heartbeat.name, heartbeat.redis_context
        self._get_site, self._analyser = get_site, analyser
        self._assignments: dict[str, _Assignment] = {}
        self._configured_cameras = {camera.label for camera in get_site().cameras}
        self._previewed_cameras: frozenset[str] = frozenset()
        self.has_ended = False
        """Whether the site has only recordings, and all have ended."""

    def rebalance_cameras(self) -> None:
        """Renew, release and acquire camera leases. Call it each second. A Redis outage changes no assignment."""
        client, keys, now = self._context.client, self._context.keys, self._context.clock()
        cameras = {camera.label: camera for camera in self._get_site().cameras}
        quota = self._compute_quota(len(cameras), now)
        for index, (name, assignment) in enumerate(list(self._assignments.items())):
            lease = assignment.lease
            if index >= quota or cameras.get(name) != assignment.settings or not (lease.renew() or lease.acquire()):
                self._release_camera(name)
        for name, settings in cameras.items():
            if name not in self._assignments and len(self._assignments) < quota:
                self._acquire_camera(settings)
        self._previewed_cameras = find_previewed_cameras(client, keys, self._assignments)
        self._send_plan()
        self._publish_reports(set(cameras), now)
        if not any(camera.source.is_live for camera in cameras.values()):
            states = {name: report.state for name, report in read_cameras(client, keys, now).items()}
            self.has_ended = all(states.get(name) in ("ended", "failed") for name in cameras)

    def release_cameras(self) -> None:
        with contextlib.suppress(RedisError):
            for assignment in self._assignments.values():
                assignment.lease.release()

    def _compute_quota(self, camera_count: int, now: float) -> int:
        """Return this worker's number of cameras.

        A stalled worker gets none, unless all are stalled: their camera reports then show the cause of the outage.
        """
        reports = read_workers(self._context.client, self._context.keys, now)
        workers = [worker for worker in reports if worker.role == "ingest"]
        names = sorted(worker.name for worker in workers if worker.state != STALLED)
        names = names or sorted({self._worker_name, *(worker.name for worker in workers)})
        return len(range(names.index(self._worker_name), camera_count, len(names))) if self._worker_name in names else 0

    def _acquire_camera(self, settings: CameraSettings) -> None:
        """Try to acquire a camera. A recording resumes at its current playback position, like a live stream."""
        client, keys, name = self._context.client, self._context.keys, settings.label
        lease = Lease(client, keys, f"camera/{name}", self._worker_name)
        if lease.acquire():
            start_time = ensure_playback_start(client, keys, lease, name, self._context.clock())
            self._assignments[name] = _Assignment(settings, start_time, lease)

    def _release_camera(self, name: str) -> None:
        assignment = self._assignments.pop(name)
        self._send_plan()
        assignment.lease.release()
        log.info("Released camera %s", name)

    def _send_plan(self) -> None:
        cameras = {name: (assignment.settings, assignment.start_time) for name, assignment in self._assignments.items()}
        clock_offset = self._context.clock() - time.monotonic()
        self._analyser.set_plan(LivePlan(cameras, clock_offset, self._get_site().rules, self._previewed_cameras))

    def _publish_reports(self, configured_cameras: set[str], now: float) -> None:
        cameras = self._analyser.get_status().cameras
        reports = [self._create_report(name, cameras[name], now) for name in self._assignments if name in cameras]
        removed_cameras = self._configured_cameras - configured_cameras
        write_camera_reports(self._context.client, self._context.keys, reports, removed_cameras)
        self._configured_cameras = configured_cameras

    def _create_report(self, name: str, health: CameraHealth, now: float) -> CameraReport:
        return CameraReport(
            name=name,
            state=health.state,
            problem=health.problem,
            worker=self._worker_name,
            seen=now,
            last_frame=health.last_frame,
            frames=health.frames,
            dropped=health.dropped,
            damaged=health.damaged,
            reconnects=health.reconnects,
            queued=health.queued,
        )
