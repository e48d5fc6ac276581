"""An erased person is masked in the context frames of other people."""

import dataclasses
import io

import numpy as np
from PIL import Image

from crosscam.archive.people import list_appearances, read_context_jpeg
from crosscam.messages.types import TRACK_RANGE_SIZE, ContextBox, TrackUpdate
from people import create_tracklet

LEFT_BOX, RIGHT_BOX = (0.1, 0.3, 0.2, 0.7), (0.7, 0.3, 0.8, 0.7)


def add_context_frame(observations, *boxes):
    """Give the first observation a black context frame with a white figure at `LEFT` and another at `RIGHT`."""
    image, content = Image.new("RGB", (320, 200)), io.BytesIO()
    for box in (LEFT_BOX, RIGHT_BOX):
        image.paste("white", tuple(round(side * size) for side, size in zip(box, image.size * 2, strict=True)))
    image.save(content, "JPEG")
    context = {"context_jpeg": content.getvalue(), "context_boxes": tuple(ContextBox(*box) for box in boxes)}
    return [dataclasses.replace(observations[0], **context), *observations[1:]]


def list_visible_figures(running_site, camera, track):
    appearance = running_site.archive.fetch_value(
        "SELECT min(id) FROM sightings WHERE camera = ? AND track = ?", camera, track
    )
    pixels = np.asarray(Image.open(io.BytesIO(read_context_jpeg(running_site.archive, appearance))).convert("L"))
    return [
        box for box in (LEFT_BOX, RIGHT_BOX) if pixels[60:140, round(320 * box[0]) : round(320 * box[2])].max() > 160
    ]


def test_person_is_masked_in_shared_frames_until_their_last_box(running_site):
    other_run = TRACK_RANGE_SIZE + 2
    running_site.process_observations(
        add_context_frame(create_tracklet(1, "door", 1, 0), (1, LEFT_BOX)),
        [TrackUpdate("door", 1, 0, 60)],
        add_context_frame(create_tracklet(2, "door", 2, 50), (1, LEFT_BOX), (2, RIGHT_BOX)),
        add_context_frame(create_tracklet(3, "door", 3, 61), (1, LEFT_BOX, 1.0), (3, RIGHT_BOX)),
        add_context_frame(create_tracklet(4, "door", 4, 64), (4, RIGHT_BOX)),
        add_context_frame(create_tracklet(5, "hall", 2, 50), (1, LEFT_BOX), (2, RIGHT_BOX)),
        create_tracklet(6, "door", other_run, 20),
    )
    running_site.forget_identity(1)
    assert [list_visible_figures(running_site, "door", track) for track in (2, 3, 4)] == [
        [RIGHT_BOX],
        [RIGHT_BOX],
        [LEFT_BOX, RIGHT_BOX],
    ]
    assert list_visible_figures(running_site, "hall", 2) == [LEFT_BOX, RIGHT_BOX]
    assert read_context_jpeg(
        running_site.archive,
        list_appearances(running_site.archive, running_site.read_archived_identities()["door", other_run])[0].id,
    )


def test_person_is_masked_just_before_their_track_starts(running_site):
    running_site.process_observations(
        add_context_frame(create_tracklet(1, "door", 1, 0), (1, RIGHT_BOX)),
        add_context_frame(create_tracklet(2, "door", 2, 2.5), (2, LEFT_BOX)),
    )
    running_site.forget_identity(2)
    assert list_visible_figures(running_site, "door", 1) == [RIGHT_BOX]


def test_person_still_in_view_is_masked_in_later_frames(running_site):
    running_site.process_observations(create_tracklet(1, "door", 1, 0))
    running_site.forget_identity(1)
    running_site.process_observations(
        add_context_frame(create_tracklet(2, "door", 2, 100), (1, LEFT_BOX), (2, RIGHT_BOX))
    )
    assert list_visible_figures(running_site, "door", 2) == [RIGHT_BOX]
