"""Routes for the current state of the site: status, previews, alerts and the audit log."""

import base64
from typing import Annotated, Any

from fastapi import APIRouter, Query

from crosscam.archive.people import find_track_identity
from crosscam.messages.types import convert_xyxy_to_xywh
from crosscam_workers.console.backend import BackendDependency
from crosscam_workers.runtime.status import read_site_status

router = APIRouter()
LimitParameter = Annotated[int, Query(alias="limit", ge=1, le=500)]


@router.get("/status")
def get_status(backend: BackendDependency) -> dict[str, Any]:
    """Return the output of `crosscam status --json`, and the names of the archived cameras."""
    return read_site_status(backend.redis_context) | {"archived_cameras": backend.search_service.searcher.index.cameras}


@router.get("/preview")
def get_preview(
    backend: BackendDependency, camera: Annotated[str, Query(alias="camera", max_length=200)]
) -> dict[str, Any] | None:
    """Return a camera's latest preview, or null until one arrives. Previews are published while this is polled."""
    preview = backend.previews.get_latest_preview(camera)
    if preview is None:
        return None
    people = [
        {"identity": find_track_identity(backend.archive, camera, track), "box": convert_xyxy_to_xywh(box)}
        for track, box in preview.tracks
    ]
    height, width = preview.size
    return {
        "time": preview.time,
        "width": width,
        "height": height,
        "people": people,
        "jpeg": base64.b64encode(preview.jpeg).decode(),
    }


@router.get("/alerts")
def list_alerts(
    backend: BackendDependency, limit: LimitParameter = 50, after_sequence: Annotated[int, Query(alias="after")] = 0
) -> list[dict[str, Any]]:
    """List the latest alerts and withdrawals with a sequence number above `after`, newest first."""
    return [alert.to_dict() for alert in backend.redis_context.store.read_recent_alerts(limit, after_sequence)]


@router.get("/audit")
def list_audit_entries(backend: BackendDependency, limit: LimitParameter = 100) -> list[dict[str, Any]]:
    return backend.audit_log.read_latest_entries(limit)
