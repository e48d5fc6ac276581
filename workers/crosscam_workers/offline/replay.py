"""What a run of recordings needs beyond a live run: exclusive use of the site, and deduplication in the archive."""

import math
import threading
import time
from collections.abc import Callable, Sequence

from crosscam.archive.database import Archive
from crosscam.archive.recordings import finalise_run, register_recordings
from crosscam.archive.run_store import RunStore
from crosscam.config.site import CameraSettings
from crosscam.errors import CrosscamError, SiteRunningError
from crosscam.redis_store.identity_counter import reserve_identities
from crosscam.redis_store.lease import LEASE_SECONDS
from crosscam.redis_store.worker_reports import WorkerReport, read_workers
from crosscam_workers.ingest.analysis.types import FrameResult
from crosscam_workers.offline.recording_keys import compute_recording_key
from crosscam_workers.runtime.redis_context import RedisContext

_JOURNAL_TIMEOUT_SECONDS = 5 * LEASE_SECONDS


def claim_site_for_replay(redis_context: RedisContext) -> None:
    """Raise SiteRunningError if an ingest worker is running: its timestamps would expire the recordings' identities."""
    redis_context.store.write_replay_owner(redis_context.owner)
    deadline = time.monotonic() + LEASE_SECONDS + 1  # the lifetime of a killed worker's report
    while ingest_workers := _list_workers(redis_context, "ingest"):
        if time.monotonic() > deadline:
            raise SiteRunningError(ingest_workers[0].name, redis_context.is_private)
        time.sleep(0.1)


def check_no_replay_running(redis_context: RedisContext) -> None:
    holder, owner = redis_context.store.read_lease_holder("matcher"), redis_context.store.read_replay_owner()
    if holder and owner and holder.endswith(f"/{owner}"):
        raise SiteRunningError(f"a run of recordings ({holder})", redis_context.is_private)


class ArchivedReplay:
    """Create it after `claim_site_for_replay`, and before ingest reserves its range of track numbers.

    `has_failed` returns whether the run's own archiver has failed. `stop` interrupts the hashing of a URL's content.
    """

    def __init__(
        self,
        redis_context: RedisContext,
        archive: Archive,
        cameras: Sequence[CameraSettings],
        has_failed: Callable[[], bool],
        stop: threading.Event | None = None,
    ) -> None:
        self._redis_context, self._archive, self._has_failed = redis_context, archive, has_failed
        self._first_track, stop = redis_context.store.read_next_track_offset(), stop or threading.Event()
        keys = {camera.label: key for camera in cameras if (key := compute_recording_key(camera.source, stop))}
        register_recordings(archive, keys, self._first_track, redis_context.clock())
        self._boxes = RunStore()

    def add_frames(self, results: list[FrameResult]) -> None:
        for result in results:
            self._boxes.add_boxes(result.camera, result.boxes)

    def finalise(self, is_complete: bool) -> set[int]:
        """Remove duplicates, and return the identities to erase again. Call it after the matcher's last commit."""
        self._wait_until_archived()
        now = self._redis_context.clock()
        return finalise_run(
            self._archive, self._first_track, is_complete, now, self._allocate_identity, self._boxes.read_path
        )

    def _allocate_identity(self) -> int:
        return reserve_identities(self._redis_context.client, self._redis_context.keys, 1)[0]

    def _wait_until_archived(self) -> None:
        """Wait for an empty journal. The archiver may belong to another command, and may be busy with an erasure."""
        store, min_entry_count, deadline = self._redis_context.store, math.inf, 0.0
        while entry_count := store.count_journal_entries():
            archivers = _list_workers(self._redis_context, "archivist")
            problems = [archiver.problem for archiver in archivers if archiver.problem]
            if entry_count < min_entry_count or (store.count_pending_erasures() and archivers and not problems):
                min_entry_count, deadline = entry_count, time.monotonic() + _JOURNAL_TIMEOUT_SECONDS
            if time.monotonic() > deadline or self._has_failed():
                reason = "; ".join(problems) or "no archiver is consuming them"
                raise CrosscamError(f"{entry_count} journal entries in Redis have not been archived: {reason}")
            time.sleep(0.01)


def _list_workers(redis_context: RedisContext, role: str) -> list[WorkerReport]:
    workers = read_workers(redis_context.client, redis_context.keys, redis_context.clock())
    return [worker for worker in workers if worker.role == role]
