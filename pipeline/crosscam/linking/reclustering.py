"""The periodic pass. It is a pure function of its input, so it can run beside the stream."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from crosscam.linking.clustering import cluster_groups, score_memberships
from crosscam.linking.ground_plane import CameraPoints, GroundPlane, update_ground_plane
from crosscam.linking.groups import TrackletGroup
from crosscam.linking.scorer import Term, create_mean_scorer, create_scorer
from crosscam.linking.snapshot import Snapshot
from crosscam.linking.terms.geometry import get_geometry_log_odds
from crosscam.linking.transitions import CameraPair

_STAY_LOG_ODDS = 0.7
"""Staying together takes this much less than joining, so that labels do not flip on noise."""
_ANCHOR_LOG_ODDS = 3.0


class PlaneFit(NamedTuple):
    plane: GroundPlane
    first: CameraPoints
    second: CameraPoints


@dataclass(frozen=True)
class PassInput:
    time: float
    snapshot: Snapshot | None
    """None if no tracklet waits."""
    terms: Sequence[Term]
    min_log_odds: float
    plane_fits: Sequence[PlaneFit] = ()


class Member(NamedTuple):
    group: TrackletGroup
    probability: float | None
    """That the groups of its identity in this cluster belong with the others. None if there are no others."""
    is_anchored: bool
    """Whether geometry confirms it."""


@dataclass(frozen=True)
class PassResult:
    clusters: list[list[Member]]
    planes: Mapping[CameraPair, GroundPlane] = field(default_factory=dict)


def run_pass(job: PassInput) -> PassResult:
    planes = {(fit.first.camera, fit.second.camera): update_ground_plane(*fit, job.time) for fit in job.plane_fits}
    return PassResult(_find_clusters(job.snapshot, job) if job.snapshot else [], planes)


def _find_clusters(snapshot: Snapshot, job: PassInput) -> list[list[Member]]:
    groups, score = snapshot.groups, create_scorer(snapshot, job.terms)
    identities = np.array([group.identity for group in groups])
    is_same_identity = identities[:, None] == identities
    score_stay = create_mean_scorer(_STAY_LOG_ODDS * is_same_identity, snapshot.camera_weights.sum(1))
    is_active = np.array([group.is_active for group in groups])
    labels = cluster_groups(lambda *sides: score(*sides) + score_stay(*sides), is_active, job.min_log_odds)
    is_same_cluster = labels[:, None] == labels
    probabilities: list[float | None] = [None] * len(groups)
    if len(mixed := np.flatnonzero((is_same_cluster & ~is_same_identity).any(1))):
        log_odds = score_memberships(score, (is_same_cluster & is_same_identity)[mixed], is_same_cluster[mixed])
        for row, probability in zip(mixed.tolist(), expit(log_odds).tolist(), strict=True):
            probabilities[row] = probability
    geometry = get_geometry_log_odds(snapshot)
    support = np.zeros(len(groups)) if geometry is None else (geometry * is_same_cluster).sum(1)
    clusters: list[list[Member]] = [[] for _ in range(labels.max() + 1)]
    for row, group in enumerate(groups):
        clusters[labels[row]].append(Member(group, probabilities[row], bool(support[row] > _ANCHOR_LOG_ODDS)))
    return clusters
