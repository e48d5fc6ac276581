import numpy as np

from crosscam.common.mot_rows import FRAME, IDENTITY
from crosscam.export.boxes import label_boxes
from crosscam.export.identities import IdentityHistory
from crosscam.export.mot import format_mot
from crosscam.messages.types import Event


def create_track_table(track, frames, x=0):
    return np.array([[frame, track, frame / 10, x + frame, 0, x + frame + 40, 100] for frame in frames], float)


def create_appearance_event(time, identity, track):
    return Event("", "appearance", time, identity, None, "door", track, 0.0)


def test_label_boxes_interpolates_skipped_frames():
    table = label_boxes("door", create_track_table(1, [1, 3]), IdentityHistory([create_appearance_event(0, 5, 1)]))
    assert format_mot(table).splitlines() == [f"{frame},5,{frame}.0,0.0,40.0,100.0,1,-1,-1,-1" for frame in (1, 2, 3)]


def test_label_boxes_does_not_interpolate_long_gaps_or_jumps():
    tracked = np.vstack(
        [
            create_track_table(1, [1]),
            create_track_table(2, [3]),
            create_track_table(3, [50]),
            create_track_table(4, [53], x=900),
        ]
    )
    history = IdentityHistory([create_appearance_event(0, 1, track) for track in (1, 2, 3, 4)])
    assert label_boxes("door", tracked, history)[:, FRAME].tolist() == [1, 2, 3, 50, 53]


def test_label_boxes_uses_identity_known_after_delay():
    events = [
        create_appearance_event(3, 2, 1),
        Event("", "merge", 6, 1, 2),
        Event("", "split", 20, 3, 1, "door", 1, 7.0, 8.0),
    ]
    tracked, history = create_track_table(1, range(5, 100, 10)), IdentityHistory(events)
    for delay, expected in ((2, {15: 2, 35: 2, 45: 1, 75: 1}), (np.inf, {5: 1, 15: 1, 35: 1, 45: 1, 75: 3})):
        identities_by_frame = dict(label_boxes("door", tracked, history, delay)[:, [FRAME, IDENTITY]].tolist())
        assert {
            frame: identities_by_frame[frame] for frame in (5, 15, 35, 45, 75) if frame in identities_by_frame
        } == expected
