"""Deciding which pair of cameras the next pass fits a ground plane to."""

import numpy as np

from crosscam.linking.camera_graph import CameraGraph
from crosscam.linking.gallery import Gallery
from crosscam.linking.ground_plane import CameraPoints, GroundPlane
from crosscam.linking.reclustering import PlaneFit
from crosscam.linking.trajectories import TRAJECTORY_SECONDS
from crosscam.linking.transitions import CameraPair

_FITS_PER_PASS = 2
_MAX_POINT_COUNT = 4000
_MAX_OVERLAP_COUNT = 6
"""For each camera. Identities still pass between its other neighbours, by way of these."""
_UNKNOWN_PLANE = GroundPlane()


def plan_plane_fits(pairs: set[CameraPair], gallery: Gallery, graph: CameraGraph, time: float) -> list[PlaneFit]:
    """Return the input for those of `pairs` whose next fit has been due for longest."""

    def is_eligible(first: str, second: str) -> bool:
        overlaps = [graph.list_overlapping_cameras(camera) for camera in (first, second)]
        can_add_pair = max(map(len, overlaps)) < _MAX_OVERLAP_COUNT and not graph.topology.is_disjoint(first, second)
        return second in overlaps[0] or can_add_pair

    planes = {pair: graph.planes.get(pair, _UNKNOWN_PLANE) for pair in pairs if is_eligible(*pair)}
    due = sorted((plane.next_fit_time, pair) for pair, plane in planes.items() if plane.next_fit_time <= time)
    fits = []
    for _, pair in due[:_FITS_PER_PASS]:
        first, second = (_collect_points(gallery, camera, time - TRAJECTORY_SECONDS) for camera in pair)
        if first and second:
            fits.append(PlaneFit(planes[pair], first, second))
    return fits


def _collect_points(gallery: Gallery, camera: str, since: float) -> CameraPoints | None:
    tracklets = list(gallery.iterate_recent_tracklets(camera, since))
    point_counts = np.cumsum([len(tracklet.points) for tracklet in tracklets])
    tracklets = tracklets[: np.searchsorted(point_counts, _MAX_POINT_COUNT) + 1]
    if not tracklets:
        return None
    index, lengths = gallery.index, [len(tracklet.points) for tracklet in tracklets]
    return CameraPoints(
        camera,
        np.concatenate([tracklet.points for tracklet in tracklets]),
        np.repeat([tracklet.interval.track for tracklet in tracklets], lengths),
        np.arange(len(tracklets)).repeat(lengths),
        index.get_embeddings(index.rows[tracklet.identity, camera] for tracklet in tracklets),
    )
