"""The input of the scorer: arrays that describe N tracklet groups, copied so that the stream can continue."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from crosscam.common.arrays import Floats, Integers
from crosscam.linking.camera_graph import CameraGraph
from crosscam.linking.embedding_sum import sum_embeddings
from crosscam.linking.gallery import Gallery
from crosscam.linking.gallery_index import EntryKey, GalleryIndex
from crosscam.linking.groups import TrackletGroup
from crosscam.linking.tracklet import group_by_camera
from crosscam.linking.trajectories import TIME
from crosscam.messages.types import Exemplar

_IN_VIEW_SECONDS = 1.0


class TrackletTable(NamedTuple):
    """One element of each array for each tracklet."""

    groups: Integers
    cameras: Integers
    """Indices into `Snapshot.cameras`."""
    tracks: Integers
    starts: Floats
    ends: Floats
    entry_zones: Integers
    exit_zones: Integers


class EntryPool(NamedTuple):
    """The E gallery entries among which ECN compares rank lists."""

    embeddings: Floats
    """E × D, of unit length."""
    columns: Mapping[EntryKey, int]
    """The row in `embeddings` of each entry of the groups' identities."""


class PinnedEntry(NamedTuple):
    """The tracklets of a pinned group in one camera."""

    group: int
    unit_embedding: Floats
    weight: float


@dataclass(frozen=True, eq=False)
class Snapshot:
    groups: Sequence[TrackletGroup]
    cameras: list[str]
    """The C cameras that saw the groups."""
    sums: Floats
    """N × D: the quality-weighted sums of the crops' embeddings, less their camera means."""
    camera_weights: Floats
    """N × C: the sums of the crops' qualities."""
    exemplars: list[Exemplar]
    tracklets: TrackletTable
    trajectories: dict[int, Floats]
    """By row of `tracklets`, for those that have recent points."""
    cohort: Floats
    """A sample of the gallery's unit embeddings, nearly all of which are impostors."""
    person_counts: Floats
    """C: how many people the gallery holds from each camera, less those who are still in its view."""
    gallery_seconds: float
    """The time over which they were seen."""
    site_camera_count: int
    graph: CameraGraph
    pool: EntryPool | None = None
    pinned_entries: Sequence[PinnedEntry] = ()


def build_snapshot(
    groups: Sequence[TrackletGroup],
    gallery: Gallery,
    graph: CameraGraph,
    points_since: float = -math.inf,
    pool_rows: Sequence[int] = (),
) -> Snapshot:
    """`pool_rows` are the rows of the gallery's index that ECN ranks. Without any, ECN is left out."""
    index = gallery.index
    tracklets = [tracklet for group in groups for tracklet in group.tracklets]
    sizes = np.array([len(group.tracklets) for group in groups])
    names, tracks, starts, ends = zip(*(tracklet.interval for tracklet in tracklets), strict=True)
    numbers = {camera: number for number, camera in enumerate(sorted(set(names)))}
    columns = np.array([numbers[name] for name in names]), np.array(tracks), np.array(starts), np.array(ends)
    entry_zones, exit_zones = np.array([tracklet.endpoints for tracklet in tracklets]).T
    table = TrackletTable(np.arange(len(groups)).repeat(sizes), *columns, entry_zones, exit_zones)
    camera_weights = np.zeros((len(groups), len(numbers)), np.float32)
    np.add.at(camera_weights, table[:2], [tracklet.embedding_sum.weight for tracklet in tracklets])
    sums = np.array([sum(tracklet.embedding_sum.total for tracklet in group.tracklets) for group in groups], np.float32)
    means = np.zeros((len(numbers), sums.shape[1]), np.float32)
    for camera, number in numbers.items():
        means[number] = index.get_camera_mean(camera)
    trajectories = {
        row: points if points[0, TIME] >= points_since else points[points[:, TIME] >= points_since]
        for row, tracklet in enumerate(tracklets)
        if len(points := tracklet.points) and points[-1, TIME] >= points_since
    }
    pool, end_time = None, table.ends.max()
    if pool_rows:
        keys = dict.fromkeys((tracklet.identity, tracklet.interval.camera) for tracklet in tracklets)
        rows = dict.fromkeys([*(index.rows[key] for key in keys), *pool_rows])
        pool = EntryPool(index.get_embeddings(rows), {key: column for column, key in enumerate(keys)})
    return Snapshot(
        groups,
        list(numbers),
        sums - camera_weights @ means,
        camera_weights,
        [max((one.exemplar for one in group.tracklets), key=lambda exemplar: exemplar.quality) for group in groups],
        table,
        trajectories,
        index.get_cohort().copy() if pool else index.get_cohort(),  # only a pass outlives the call
        np.array([_count_departed_people(gallery, camera, end_time) for camera in numbers]),
        gallery.span_seconds,
        len(index.camera_sums),
        graph,
        pool,
        list(_iterate_pinned_entries(groups, index)),
    )


def _iterate_pinned_entries(groups: Sequence[TrackletGroup], index: GalleryIndex) -> Iterator[PinnedEntry]:
    for number, group in enumerate(groups):
        for camera, tracklets in group_by_camera(group.tracklets if group.is_pinned else ()).items():
            total = sum_embeddings(tracklet.embedding_sum for tracklet in tracklets)
            yield PinnedEntry(number, total.compute_unit_embedding(index.get_camera_mean(camera)), total.weight)


def _count_departed_people(gallery: Gallery, camera: str, time: float) -> float:
    in_view = {tracklet.identity for tracklet in gallery.iterate_recent_tracklets(camera, time - _IN_VIEW_SECONDS)}
    return max(gallery.index.get_person_count(camera) - len(in_view), 0)
