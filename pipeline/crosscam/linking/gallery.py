"""The rolling gallery: recent tracklets, grouped by identity and bounded in age and number."""

import itertools
import math
from collections import OrderedDict, defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from crosscam.common.arrays import Floats
from crosscam.linking.embedding_sum import sum_embeddings
from crosscam.linking.gallery_index import EntryKey, GalleryIndex
from crosscam.linking.topology import TrackInterval
from crosscam.linking.tracklet import Tracklet, UpdateLevel
from crosscam.linking.trajectories import EMPTY_TRAJECTORY, POSITION, TIME, TRAJECTORY_SECONDS
from crosscam.linking.zones import find_zone
from crosscam.messages.types import TrackletKey


class Gallery:
    def __init__(self, index: GalleryIndex) -> None:
        self.members: dict[int, list[Tracklet]] = {}
        """Each identity's tracklets."""
        self.pending_tracklets: dict[Tracklet, None] = {}
        """Those that wait for a pass, oldest first."""
        self.evicted_count = 0
        """How many tracklets the size limit has removed before they expired."""
        self._by_age: OrderedDict[TrackletKey, Tracklet] = OrderedDict()
        self._changes: dict[Tracklet, UpdateLevel] = {}
        self._latest: dict[tuple[str, int], Tracklet] = {}
        self._with_points: dict[str, dict[Tracklet, None]] = defaultdict(dict)
        """For each camera, the tracklets that have a trajectory, in the order of their latest points' arrival."""
        self._index = index
        self._stale_entries: dict[EntryKey, None] = {}

    def __contains__(self, tracklet: Tracklet) -> bool:
        return self._by_age.get(tracklet.key) is tracklet

    def __len__(self) -> int:
        return len(self._by_age)

    @property
    def span_seconds(self) -> float:
        """The time between the ends of the oldest and the newest tracklet."""
        tracklets = self._by_age.values()
        return next(reversed(tracklets)).interval.end - next(iter(tracklets)).interval.end if tracklets else 0.0

    @property
    def index(self) -> GalleryIndex:
        """It is updated only on access, since most observations do not need it."""
        self._update_index()
        return self._index

    def find_tracklet(self, key: TrackletKey) -> Tracklet | None:
        return self._by_age.get(key)

    def get_latest_tracklet(self, camera: str, track: int) -> Tracklet | None:
        return self._latest.get((camera, track))

    def iterate_recent_tracklets(self, camera: str, since: float) -> Iterator[Tracklet]:
        """Yield the camera's tracklets that have a point after `since`, newest first."""
        newest_first = (one for one in reversed(self._with_points.get(camera, {})) if len(one.points))
        return itertools.takewhile(lambda tracklet: tracklet.points[-1, TIME] > since, newest_first)

    def take_changes(self) -> dict[Tracklet, UpdateLevel]:
        """Return the tracklets that have changed or been removed since the last call."""
        changes, self._changes = self._changes, {}
        return changes

    def restore_tracklets(self, tracklets: Sequence[Tracklet]) -> None:
        for tracklet in sorted(tracklets, key=lambda tracklet: tracklet.interval.start):
            if previous := self._latest.get(tracklet.interval[:2]):
                previous.next_tracklet = tracklet
            self._latest[tracklet.interval[:2]] = tracklet
            self._add_member(tracklet)
        self._by_age = OrderedDict((one.key, one) for one in sorted(tracklets, key=lambda one: one.interval.end))

    def move_to_end(self, identities: Iterable[int]) -> None:
        """Reorder `members`, whose first identities are those that a pass has not seen for longest."""
        for identity in identities:
            self.members[identity] = self.members.pop(identity)

    def add_crop(self, crop: Tracklet) -> Tracklet:
        """Add a tracklet of one crop to the tracklet that it continues, or else as a new one. Return that tracklet."""
        camera, track, start, end = crop.interval
        points, crop.points = crop.points, EMPTY_TRAJECTORY
        tracklet = previous = self.get_latest_tracklet(camera, track)
        if tracklet and tracklet.interval.start == start:
            tracklet.embedding_sum += crop.embedding_sum
            tracklet.last_crop_time = crop.last_crop_time
            if is_better := crop.exemplar.quality > tracklet.exemplar.quality:
                tracklet.exemplar = crop.exemplar
            self.mark_changed(tracklet, UpdateLevel.EXEMPLAR if is_better else UpdateLevel.APPEARANCE)
            self._stale_entries[tracklet.identity, camera] = None
        else:
            tracklet = self._latest[camera, track] = crop
            self._add_member(tracklet)
            self.mark_changed(tracklet, UpdateLevel.EXEMPLAR)
            if previous:
                self.mark_changed(previous)
                previous.next_tracklet = tracklet
                previous_end = min(previous.interval.end, math.nextafter(start, -math.inf))
                previous.interval = previous.interval._replace(end=previous_end)
                is_later = previous.points[:, TIME] >= start
                points, previous.points = np.vstack([previous.points[is_later], points]), previous.points[~is_later]
        self.extend_track(camera, track, end)
        self.add_points(tracklet, points)
        return tracklet

    def add_points(self, tracklet: Tracklet, points: Floats) -> None:
        if not len(points):
            return
        points = np.concatenate([tracklet.points, points])
        points = points[np.unique(points[:, TIME], return_index=True)[1]]
        oldest_time = points[-1, TIME] - TRAJECTORY_SECONDS
        tracklet.points = points[np.searchsorted(points[:, TIME], oldest_time) :]
        tracklet.endpoints = tracklet.endpoints._replace(exit=find_zone(points[-1, POSITION].tolist()))
        with_points = self._with_points[tracklet.interval.camera]
        with_points.pop(tracklet, None)
        with_points[tracklet] = None

    def extend_track(self, camera: str, track: int, time: float) -> None:
        """Record that the track is still in view at `time`."""
        if tracklet := self.get_latest_tracklet(camera, track):
            tracklet.interval = TrackInterval(camera, track, tracklet.interval.start, time)
            self._by_age[key := tracklet.key] = tracklet
            self._by_age.move_to_end(key)
            self.mark_changed(tracklet)

    def mark_changed(self, tracklet: Tracklet, level: UpdateLevel = UpdateLevel.STATE) -> None:
        self._changes[tracklet] = max(level, self._changes.get(tracklet, level))

    def move_tracklet(self, tracklet: Tracklet, identity: int) -> None:
        self._remove_member(tracklet)
        tracklet.identity = identity
        self._add_member(tracklet)
        self.mark_changed(tracklet)

    def remove_tracklet(self, tracklet: Tracklet) -> None:
        del self._by_age[tracklet.key]
        self.pending_tracklets.pop(tracklet, None)
        self._with_points[tracklet.interval.camera].pop(tracklet, None)
        self._remove_member(tracklet)
        self.mark_changed(tracklet)
        if self._latest.get(tracklet.interval[:2]) is tracklet:
            del self._latest[tracklet.interval[:2]]

    def erase_identity(self, identity: int) -> None:
        """Remove the identity's tracklets, with every reference to them and every vector made from them."""
        erased = dict.fromkeys(self.members.get(identity, ()))
        for tracklet in erased:
            self.remove_tracklet(tracklet)
        for tracklet in self._by_age.values() if erased else ():
            while tracklet.next_tracklet in erased:
                tracklet.next_tracklet = tracklet.next_tracklet.next_tracklet
        self._update_index()

    def end_track(self, camera: str, track: int) -> None:
        """Record that the track no longer shows the person of its latest tracklet."""
        self._latest.pop((camera, track), None)

    def expire_points(self, time: float) -> None:
        """Drop the trajectories that ended more than `TRAJECTORY_SECONDS` before `time`."""
        for tracklets in self._with_points.values():
            for tracklet in list(tracklets):
                if tracklet.points[:, TIME].max(initial=-math.inf) >= time - TRAJECTORY_SECONDS:
                    break
                tracklet.points = EMPTY_TRAJECTORY
                del tracklets[tracklet]

    def expire_tracklets(self, before: float, max_count: int | None) -> None:
        while self._by_age:
            oldest = next(iter(self._by_age.values()))
            if oldest.interval.end >= before:
                if max_count is None or len(self._by_age) <= max_count:
                    break
                self.evicted_count += 1
            self.remove_tracklet(oldest)
        if not self._by_age:
            self._update_index()  # on an empty site, nothing else would remove the last entries

    def _update_index(self) -> None:
        stale_entries, self._stale_entries = self._stale_entries, {}
        for identity, camera in stale_entries:
            sums = [one.embedding_sum for one in self.members.get(identity, ()) if one.interval.camera == camera]
            self._index.set_entry((identity, camera), sum_embeddings(sums) if sums else None)

    def _add_member(self, tracklet: Tracklet) -> None:
        self.members.setdefault(tracklet.identity, []).append(tracklet)
        self._stale_entries[tracklet.identity, tracklet.interval.camera] = None

    def _remove_member(self, tracklet: Tracklet) -> None:
        self.members[tracklet.identity].remove(tracklet)
        if not self.members[tracklet.identity]:
            del self.members[tracklet.identity]
        self._stale_entries[tracklet.identity, tracklet.interval.camera] = None
