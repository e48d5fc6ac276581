"""Evidence from motion within one camera: across crossings, and across gaps between tracks."""

import numpy as np

from crosscam.linking.scorer import ClusterScorer, create_sum_scorer
from crosscam.linking.snapshot import Snapshot
from crosscam.linking.trajectories import HEIGHT, POSITION, TIME, VELOCITY

_SAME_TRACK_LOG_ODDS = 4.0
_MAX_GAP_SECONDS, _MAX_EXTRAPOLATION_SECONDS = 5.0, 1.5
_POSITION_ERROR, _SPEED_ERROR = 0.2, 0.35
"""Standard deviations of an extrapolated position: in box heights, and in box heights for each second of the gap."""
_SCENE_VARIANCE = 1.5
"""Of the position of an unrelated person, in squared box heights."""
_MIN_RATIO = 0.1


def score_track_continuity(snapshot: Snapshot) -> ClusterScorer:
    """Favour consecutive tracklets of one track, since most crossings do not swap people."""
    table, log_odds = snapshot.tracklets, np.zeros((len(snapshot.groups),) * 2)
    order = np.lexsort((table.starts, table.tracks, table.cameras))
    is_continued = (np.diff(table.cameras[order]) == 0) & (np.diff(table.tracks[order]) == 0)
    groups = table.groups[order]
    np.add.at(log_odds, (groups[:-1][is_continued], groups[1:][is_continued]), _SAME_TRACK_LOG_ODDS)
    return create_sum_scorer(log_odds + log_odds.T)


def score_motion(snapshot: Snapshot) -> ClusterScorer | None:
    """Compare where one tracklet ends with where another begins, extrapolating both to the middle of the gap."""
    if len(snapshot.trajectories) < 2:
        return None
    rows = list(snapshot.trajectories)
    starts, ends = np.array([(points[0], points[-1]) for points in snapshot.trajectories.values()]).swapaxes(0, 1)
    cameras, groups = snapshot.tracklets.cameras[rows], snapshot.tracklets.groups[rows]
    all_gaps = starts[:, TIME] - ends[:, TIME, None]
    earlier, later = np.nonzero((all_gaps > 0) & (all_gaps < _MAX_GAP_SECONDS) & (cameras[:, None] == cameras))
    before, after, gaps = ends[earlier], starts[later], all_gaps[earlier, later]
    travel = (before[:, VELOCITY] + after[:, VELOCITY]) / 2 * np.minimum(gaps, _MAX_EXTRAPOLATION_SECONDS)[:, None]
    offsets = after[:, POSITION] - before[:, POSITION] - travel
    squared = (offsets**2).sum(1) / np.maximum(before[:, HEIGHT], after[:, HEIGHT]) ** 2
    variances = _POSITION_ERROR**2 + (_SPEED_ERROR * gaps) ** 2
    ratios = _MIN_RATIO + (1 + _SCENE_VARIANCE / variances) * np.exp(-squared / variances / 2)
    log_odds = np.zeros((len(snapshot.groups),) * 2)
    np.add.at(log_odds, (groups[earlier], groups[later]), np.log(ratios) * (1 - gaps / _MAX_GAP_SECONDS))
    return create_sum_scorer(log_odds + log_odds.T)
