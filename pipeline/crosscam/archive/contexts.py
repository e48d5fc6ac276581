"""Storing context frames, and masking an erased person in the frames of other people."""

import io
import json
import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from PIL import Image

from crosscam.archive.database import Archive
from crosscam.archive.schema import CONTEXT_TABLES
from crosscam.messages.types import MAX_CONTEXT_BOX_AGE_SECONDS, TRACK_RANGE_SIZE, ContextBox, ContextRecord

_SEARCH_MARGIN_SECONDS = 5
"""Frames this close in time to an erased tracklet are examined, and deleted if their boxes are unknown."""
_CROSSING_SECONDS = 1
"""A tracklet starts at the end of a crossing, during which its track may already have shown the person."""
_MARGIN_HEIGHTS, _MARGIN_PIXELS, _SPEED_HEIGHTS_PER_SECOND = 0.1, 2, 0.8
"""The padding of a mask. Heights are those of the masked box."""
_MASK_COLOUR = (114, 114, 114)


class _StoredContext(NamedTuple):
    jpeg: bytes
    time: float | None
    boxes: Sequence[ContextBox] | None
    """None if the people in the frame are unknown."""


def store_context(archive: Archive, tracklet_id: int, context: ContextRecord) -> None:
    masked_boxes = [box for box in context.boxes or () if box.track in context.erased_tracks]
    _write_context(archive, tracklet_id, _StoredContext(context.jpeg, context.time, context.boxes), masked_boxes)


def mask_identity(archive: Archive, identity: int) -> None:
    """Mask the person in every context frame of someone else, or delete the frame if its boxes are unknown."""
    masked_boxes: dict[int, list[ContextBox]] = defaultdict(list)
    for tracklet_id, box in _find_person_boxes(archive, identity):
        masked_boxes[tracklet_id] += [box] if box else []
    for tracklet_id, boxes in masked_boxes.items():
        if boxes and (stored := _read_context(archive, tracklet_id)):
            _write_context(archive, tracklet_id, stored, boxes)
        else:
            _delete_context(archive, tracklet_id)


def mask_jpeg(jpeg: bytes, masked_boxes: Sequence[ContextBox], all_boxes: Collection[ContextBox]) -> bytes | None:
    """Return the image with `masked_boxes` filled in, or None if it cannot be decoded.

    A box from another frame is padded by the distance that a person can walk in its `age_seconds`. Since such a box
    is an estimate, its mask excludes the other people in `all_boxes` who were detected in this frame.
    """
    try:
        image = Image.open(io.BytesIO(jpeg), formats=["JPEG"])
        original = image.copy()
    except OSError:
        return None
    masked_tracks = {box.track for box in masked_boxes}
    for box in masked_boxes:
        image.paste(_MASK_COLOUR, _compute_pixel_box(box, image.size, is_padded=True))
    for box in all_boxes:
        if not box.age_seconds and box.track not in masked_tracks:
            region = _compute_pixel_box(box, image.size, is_padded=False)
            image.paste(original.crop(region), region)
    for box in masked_boxes:
        if not box.age_seconds:
            image.paste(_MASK_COLOUR, _compute_pixel_box(box, image.size, is_padded=True))
    output = io.BytesIO()
    image.save(output, "JPEG", quality="keep")
    return output.getvalue()


def _compute_pixel_box(box: ContextBox, size: tuple[int, int], is_padded: bool) -> tuple[int, int, int, int]:
    width, height = size
    left, top, right, bottom = (min(max(side, 0), 1) * length for side, length in zip(box.box, size * 2, strict=True))
    margin_heights = _MARGIN_HEIGHTS + _SPEED_HEIGHTS_PER_SECOND * box.age_seconds
    margin = _MARGIN_PIXELS + margin_heights * (bottom - top) if is_padded else 0
    left, top = math.floor(max(left - margin, 0)), math.floor(max(top - margin, 0))
    return (
        left,
        top,
        math.ceil(max(left, min(right + margin, width))),
        math.ceil(max(top, min(bottom + margin, height))),
    )


def _find_person_boxes(archive: Archive, identity: int) -> Iterator[tuple[int, ContextBox | None]]:
    """Yield the tracklet id of each frame that may show the person, with their box, or None if boxes are unknown."""
    own_tracklets = archive.execute(
        """SELECT id, origin, camera, track, since, until, (
            SELECT min(since) FROM sightings AS later
            WHERE (later.origin, later.camera, later.track) = (own.origin, own.camera, own.track)
            AND later.since > own.since)
        FROM sightings AS own WHERE identity = ?""",
        identity,
    ).fetchall()
    for own_id, origin, camera, track, since, until, next_since in own_tracklets:
        _, first_time, first_boxes = _read_context(archive, own_id) or (None, None, None)
        first_box = next((box for box in first_boxes or () if box.track == track), None)
        # Other files and other runs can have the same camera name and times, but show different footage.
        nearby_ids = archive.execute(
            f"""SELECT id FROM sightings INDEXED BY by_camera
            WHERE camera = ?1 AND until >= ?2 AND since BETWEEN ?2 AND ?3
            AND origin = ?4 AND track / {TRACK_RANGE_SIZE} = ?5 AND identity != ?6""",
            camera,
            since - _SEARCH_MARGIN_SECONDS,
            until + _SEARCH_MARGIN_SECONDS,
            origin,
            track // TRACK_RANGE_SIZE,
            identity,
        ).fetchall()
        for (tracklet_id,) in nearby_ids:
            if not (stored := _read_context(archive, tracklet_id)):
                continue
            _, time, boxes = stored
            if time is None or boxes is None:
                yield tracklet_id, None
            elif own_box := next((box for box in boxes if box.track == track), None):
                if since - _CROSSING_SECONDS <= time < (math.inf if next_since is None else next_since):
                    yield tracklet_id, own_box
            elif first_box and first_time is not None and 0 < first_time - time <= MAX_CONTEXT_BOX_AGE_SECONDS:
                yield tracklet_id, first_box._replace(age_seconds=first_time - time)


def _read_context(archive: Archive, tracklet_id: int) -> _StoredContext | None:
    for table in CONTEXT_TABLES:
        if rows := archive.execute(f"SELECT jpeg, time, boxes FROM {table} WHERE id = ?", tracklet_id).fetchall():
            jpeg, time, boxes_json = rows[0]
            boxes = None if boxes_json is None else [ContextBox(*box) for box in json.loads(boxes_json)]
            return _StoredContext(jpeg, time, boxes)
    return None


def _write_context(
    archive: Archive, tracklet_id: int, context: _StoredContext, masked_boxes: Sequence[ContextBox]
) -> None:
    table, (jpeg, time, boxes) = "contexts", context
    if masked_boxes:
        _delete_context(archive, tracklet_id)
        table, jpeg = "masked_contexts", mask_jpeg(jpeg, masked_boxes, boxes or ()) or b""
        boxes = [box for box in boxes or () if box not in masked_boxes]
    if jpeg:
        boxes_json = None if boxes is None else json.dumps(boxes, separators=(",", ":"))
        archive.execute(f"INSERT OR REPLACE INTO {table} VALUES (?, ?, ?, ?)", tracklet_id, jpeg, time, boxes_json)


def _delete_context(archive: Archive, tracklet_id: int) -> None:
    for table in CONTEXT_TABLES:
        archive.execute(f"DELETE FROM {table} WHERE id = ?", tracklet_id)
