"""Dividing an identity's tracklets into the groups that a pass may move."""

from collections import defaultdict
from collections.abc import Container, Hashable, Sequence
from dataclasses import dataclass

from crosscam.linking.tracklet import Tracklet

_MAX_CAMERA_GROUP_COUNT = 8


@dataclass(frozen=True, eq=False)
class TrackletGroup:
    """Tracklets of one identity that move together."""

    tracklets: list[Tracklet]
    """A pass never reads them, because the matcher goes on changing them."""
    identity: int
    is_active: bool = True
    """False for an identity that is only a candidate: others may join it, but two such are never merged."""
    is_pinned: bool = False


def split_identity(tracklets: Sequence[Tracklet], open_tracklets: Container[Tracklet]) -> list[TrackletGroup]:
    """Return one group for each open tracklet, one for the pinned ones, and one for the others of each camera.

    The others form a single group if their cameras are many, or if geometry has confirmed the identity, because the
    trajectories that showed it may no longer be compared.
    """
    settled = [tracklet for tracklet in tracklets if tracklet not in open_tracklets]
    camera_count = len({tracklet.interval.camera for tracklet in settled})
    is_whole = camera_count > _MAX_CAMERA_GROUP_COUNT or any(tracklet.is_anchored for tracklet in settled)
    parts: dict[Hashable, list[Tracklet]] = defaultdict(list)
    for tracklet in tracklets:
        if tracklet.pinned:
            parts[True].append(tracklet)
        elif tracklet in open_tracklets:
            parts[tracklet].append(tracklet)
        else:
            parts[None if is_whole else tracklet.interval.camera].append(tracklet)
    return [TrackletGroup(part, part[0].identity, is_pinned=key is True) for key, part in parts.items()]
