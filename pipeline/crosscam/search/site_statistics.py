"""An archive's camera means, cohort and person count, computed as the matcher computes them for its gallery."""

import threading
import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from crosscam.archive.database import Archive
from crosscam.archive.search_queries import get_first_tracklet_id, list_latest_embeddings
from crosscam.archive.vectors import decode_vectors
from crosscam.common.arrays import Floats
from crosscam.linking.appearance_model import AppearanceModel
from crosscam.linking.embedding_sum import EmbeddingSum
from crosscam.linking.gallery_index import COHORT_SIZE, GalleryIndex
from crosscam.linking.query_scorer import MeanEmbeddings, QueryScorer

_MAX_TRACKLET_COUNT = 300
_MAX_CACHE_TTL_SECONDS = 60


class _CameraStatistics(NamedTuple):
    mean: Floats
    cohort: Floats
    identities: frozenset[int]
    first_tracklet_id: int | None
    """The lowest id among the tracklets that were read."""
    revision: int | None
    """The archive's revision when they were read."""
    expiry_time: float
    """By `time.monotonic`."""


class _Summary(NamedTuple):
    scorer: QueryScorer
    site_mean: Floats


class SiteStatistics:
    """Thread-safe."""

    def __init__(self, archive: Archive, embedder: str, model: AppearanceModel) -> None:
        self._archive, self._embedder, self._model = archive, embedder, model
        self._lock = threading.Lock()
        self._cameras: dict[str, _CameraStatistics] = {}
        self._erasure_count = archive.get_metadata("erasures")
        self._summary: _Summary | None = None

    def refresh(self, cameras: Sequence[str], *, reloads_outdated: bool = True) -> None:
        """Drop the statistics that include deleted tracklets, and load those of `cameras` that are missing.

        With `reloads_outdated`, also reload those whose TTL has passed, if the archive has changed.
        """
        with self._lock:
            self._drop_deleted_tracklets()
        revision, now = self._archive.get_metadata("revision"), time.monotonic()
        for camera in cameras:
            cached = self._cameras.get(camera)
            if not cached or (reloads_outdated and cached.revision != revision and cached.expiry_time < now):
                with self._lock:  # for one camera at a time, so that a search does not wait for all of them
                    self._cameras[camera] = self._read_camera(camera, -(-COHORT_SIZE // len(cameras)), revision)
                    self._summary = None

    def get_camera_means(self, cameras: Sequence[str], dimension: int) -> Floats:
        """Return one row for each of `cameras`. It is zero for a camera that `refresh` has not loaded."""
        means = np.zeros((len(cameras), dimension), np.float32)
        for row, camera in enumerate(cameras):
            if statistics := self._cameras.get(camera):
                means[row] = statistics.mean
        return means

    def get_cohort(self) -> Floats:
        return self._get_summary().scorer.cohort

    def score_query(self, query: MeanEmbeddings, candidates: MeanEmbeddings, camera_means: Floats) -> Floats:
        """Return the log-odds that each candidate is the person of `query`, which has one row."""
        scorer, site_mean = self._get_summary()
        levels = scorer.compute_impostor_levels(query.embeddings, site_mean)
        return scorer.score_candidates(query, levels, candidates, camera_means)[0]

    def _drop_deleted_tracklets(self) -> None:
        """An erasure can delete any tracklet. Expiry and eviction delete those with the lowest ids."""
        erasure_count, first_id = self._archive.get_metadata("erasures"), get_first_tracklet_id(self._archive) or 2**62
        kept = {
            camera: statistics
            for camera, statistics in self._cameras.items()
            if erasure_count == self._erasure_count and (statistics.first_tracklet_id or first_id) >= first_id
        }
        self._erasure_count = erasure_count
        if len(kept) < len(self._cameras):
            self._cameras, self._summary = kept, None

    def _get_summary(self) -> _Summary:
        with self._lock:
            if not self._summary:
                cameras = [camera for camera in self._cameras.values() if camera.identities]
                cohort = np.vstack([camera.cohort for camera in cameras] or [np.zeros((0, 1))])[:COHORT_SIZE]
                person_count = len(frozenset().union(*(camera.identities for camera in cameras)))
                site_mean = np.mean([camera.mean for camera in cameras] or [np.zeros(1)], 0)
                self._summary = _Summary(QueryScorer(self._model, cohort, person_count), site_mean)
            return self._summary

    def _read_camera(self, camera: str, cohort_size: int, revision: int | None) -> _CameraStatistics:
        rows = list_latest_embeddings(self._archive, camera, self._embedder, _MAX_TRACKLET_COUNT)
        embeddings = decode_vectors((row.embedding for row in rows), len(rows)) if rows else ()
        sums: dict[int, EmbeddingSum] = {}
        for row, embedding in zip(rows, embeddings, strict=True):
            added = EmbeddingSum(row.weight * embedding, row.weight)
            sums[row.identity] = sums[row.identity] + added if row.identity in sums else added
        index = GalleryIndex()
        for person in sums.values():
            index.add_to_camera_sum(camera, person)
        mean = index.get_camera_mean(camera)
        return _CameraStatistics(
            mean=mean,
            cohort=np.array([person.compute_unit_embedding(mean) for person in list(sums.values())[:cohort_size]]),
            identities=frozenset(sums),
            first_tracklet_id=min((row.tracklet_id for row in rows), default=None),
            revision=revision,
            # Statistics of few tracklets change quickly and are cheap to compute, so they expire sooner.
            expiry_time=time.monotonic() + _MAX_CACHE_TTL_SECONDS * len(rows) / _MAX_TRACKLET_COUNT,
        )
