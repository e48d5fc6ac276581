"""A site's health, as derived from Redis."""

import json
from typing import Any

from crosscam.archive.disk import describe_full_disk, is_disk_full
from crosscam.redis_store.clock import MIN_STEP_SECONDS, describe_correction
from crosscam.redis_store.limit_reports import read_limit_reports
from crosscam.redis_store.worker_reports import CameraReport, read_cameras, read_workers
from crosscam_workers.runtime.redis_context import RedisContext

_MAX_LAG_SECONDS = 10
_ROLES = ("ingest", "matcher", "archivist")


def read_backlogs(context: RedisContext) -> dict[str, dict[str, float]]:
    """Return the `streams` object of the status JSON: each work queue's length and the age of its oldest entry."""
    backlogs = {}
    for name, stream in (("observations", context.keys.observations), ("journal", context.keys.journal)):
        oldest_time = context.store.read_oldest_entry_time(stream)
        lag_seconds = 0.0 if oldest_time is None else max(0.0, context.clock.get_server_time() - oldest_time)
        backlogs[name] = {"entries": context.store.count_stream_entries(stream), "lag_seconds": round(lag_seconds, 2)}
    return backlogs


def read_site_status(context: RedisContext) -> dict[str, Any]:
    """Return the JSON document of `crosscam status --json` and the console."""
    client, keys, store, now = context.client, context.keys, context.store, context.clock()
    workers, reports = read_workers(client, keys, now), read_cameras(client, keys, now)
    settings, memory = json.loads(store.read_settings() or "{}"), store.read_memory_usage()
    backlogs, correction = read_backlogs(context), context.clock.correction
    camera_names = [camera["name"] for camera in settings.get("cameras", ())] or list(reports)
    cameras = [reports.get(name) or CameraReport(name, "unserved") for name in camera_names]
    is_running = any(worker.role in ("ingest", "matcher") or worker.problem for worker in workers)
    problems = [f"no {role} is running" for role in _ROLES if all(worker.role != role for worker in workers)]
    problems += [describe_correction(correction)] if abs(correction) > MIN_STEP_SECONDS else []
    problems += [f"{worker.name}: {worker.problem}" for worker in workers if worker.problem]
    problems += [
        f"camera {camera.name} is {camera.state}" + (f": {camera.problem}" if camera.problem else "")
        for camera in cameras
        if camera.state not in ("live", "ended")
    ]
    problems += [
        f"the {name} stream is behind"
        for name, backlog in backlogs.items()
        if backlog["lag_seconds"] > _MAX_LAG_SECONDS
    ]
    problems = (problems if is_running else ["the site is not running"]) + _list_storage_problems(context)
    return {
        "site": settings.get("name", keys.site),
        "time": now,
        "problems": problems,
        "workers": [worker.to_dict() for worker in workers],
        "cameras": [camera.to_dict() for camera in cameras],
        "streams": backlogs,
        "dead_letters": store.count_dead_letters(),
        "redis": {"used_bytes": memory.used_bytes, "limit_bytes": memory.limit_bytes},
    }


def _list_storage_problems(context: RedisContext) -> list[str]:
    """Return the problems that are also reported while the site is not running."""
    problems = read_limit_reports(context.client, context.keys)
    if context.directory and is_disk_full(context.directory):
        problems.append(describe_full_disk(context.directory))
    if erasure_count := context.store.count_pending_erasures():
        problems.append(f"{erasure_count} erasures wait for the archivist")
    if command_count := context.store.count_pending_commands():
        problems.append(f"{command_count} corrections or erasures wait for the matcher")
    return problems
