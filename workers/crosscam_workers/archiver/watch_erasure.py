"""Finding the watches that an erasure removes or changes."""

import dataclasses
from collections.abc import Sequence, Set
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from crosscam.archive.database import Archive
from crosscam.archive.people import get_merge_target, has_identity, read_person_crops
from crosscam.archive.search_queries import TrackletEmbedding, list_tracklet_embeddings
from crosscam.archive.vectors import decode_vectors
from crosscam.common.arrays import Floats
from crosscam.config.site import Site
from crosscam.linking.appearance_model import load_appearance_model
from crosscam.linking.query_scorer import MeanEmbeddings
from crosscam.messages.types import Watch
from crosscam.search.index import SearchFilter, VectorIndex
from crosscam.search.site_statistics import SiteStatistics
from crosscam_workers.runtime.lazy_models import LazyModels
from crosscam_workers.runtime.reembedding import reembed_watch

_MIN_MATCH_PROBABILITY = 0.95
"""Well above the alert threshold, so that erasing an impostor who raised a false alert does not remove the watch."""
_CANDIDATE_COUNT = 100


class AffectedWatches(NamedTuple):
    removed: list[Watch]
    """The watches on the erased person."""
    changed: list[Watch]
    """The watches on other people that had crops of the erased person, now without those crops."""


class _BestMatch(NamedTuple):
    log_odds: float
    identity: int


def find_affected_watches(
    watches: Sequence[Watch], archive: Archive, identity: int, identities: Set[int], site: Site, models: LazyModels
) -> AffectedWatches:
    """Return the changes to `watches` that erasing `identity` requires.

    A watch is on the person if it has one of their `identities`, if it has only their crops, or if it has no archived
    identity and its embedding matches them more closely than anyone else in the archive.
    """
    affected = AffectedWatches([], [])
    if not watches:
        return affected
    crops_by_tracklet = read_person_crops(archive, identity)
    own_ids, own_crops = list(crops_by_tracklet), set(crops_by_tracklet.values())
    index, statistics = VectorIndex(archive), SiteStatistics(archive, models.tag, load_appearance_model(site.embedder))

    def find_best_match(watch: Watch, tracklet_ids: list[int]) -> _BestMatch:
        if not (rows := list_tracklet_embeddings(archive, tracklet_ids, models.tag)):
            return _BestMatch(-np.inf, 0)
        embeddings = np.array([_load_embedding(row, models) for row in rows])
        log_odds = statistics.score_query(
            MeanEmbeddings.from_queries(watch.embedding[None], np.array([len(watch.crops)])),
            MeanEmbeddings(embeddings, np.array([[row.weight] for row in rows])),
            statistics.get_camera_means([row.camera for row in rows], embeddings.shape[1]),
        )
        return _BestMatch(float(log_odds.max()), rows[log_odds.argmax()].identity)

    def is_match(watch: Watch) -> bool:
        watch = reembed_watch(watch, models)
        index.refresh()
        statistics.refresh(index.cameras, reloads_outdated=False)
        if expit(find_best_match(watch, own_ids).log_odds) < _MIN_MATCH_PROBABILITY:
            return False
        candidate_ids = index.find_candidates(watch.embedding, SearchFilter(), _CANDIDATE_COUNT).tolist()
        return find_best_match(watch, own_ids + candidate_ids).identity == identity

    for watch in watches:
        other_crops = [crop for crop in watch.crops if crop not in own_crops]
        is_archived = watch.identity is not None and has_identity(
            archive, get_merge_target(archive, watch.identity) or watch.identity
        )
        if watch.identity in identities or not other_crops or (own_ids and not is_archived and is_match(watch)):
            affected.removed.append(watch)
        elif other_crops != watch.crops:
            embedding = models.embed_jpegs(other_crops)[0].mean(0)
            changed = dataclasses.replace(watch, embedder=models.tag, embedding=embedding, crops=other_crops)
            affected.changed.append(changed)
    return affected


def _load_embedding(row: TrackletEmbedding, models: LazyModels) -> Floats:
    jpeg = row.stale_crop_jpeg
    return (models.embed_jpegs([jpeg])[0] if jpeg else decode_vectors([row.embedding], 1))[0]
