"""Validating the matcher's input. Embeddings from another embedder are recomputed from their crops."""

import dataclasses
import itertools
import logging
from collections.abc import Callable, Sequence

from crosscam.config.site import Site
from crosscam.linking.embedding_sum import EmbeddingSum
from crosscam.linking.gallery import Gallery
from crosscam.linking.tracklet import Tracklet
from crosscam.messages.codec import MessageError
from crosscam.messages.types import Command, Observation
from crosscam.redis_store.work_stream import Work
from crosscam_workers.runtime.lazy_models import LazyModels

log = logging.getLogger("crosscam.matcher")
_MAX_CLOCK_SKEW_SECONDS = 30
_REEMBEDDING_BATCH_SIZE = 64


class ObservationValidator:
    def __init__(self, site: Site, models: LazyModels, gallery: Gallery, clock: Callable[[], float] | None) -> None:
        self._models, self._gallery, self._clock = models, gallery, clock
        self._max_lead_seconds = _MAX_CLOCK_SKEW_SECONDS + max(0, *(camera.clock_offset for camera in site.cameras))

    def validate_work(self, work: Work | MessageError) -> Work:
        if isinstance(work, MessageError):
            raise work
        if isinstance(work, Command):
            if work.kind == "merge" and work.other in (None, work.identity):
                raise MessageError(f"a merge command needs `other` to differ from `identity`, got {work.other}")
            if work.kind == "split" and not work.sightings:
                raise MessageError("a split command needs at least one tracklet in `sightings`")
            return work
        # A single future timestamp would expire the whole gallery.
        if self._clock and work.time > self._clock() + self._max_lead_seconds:
            raise MessageError(f"a message from the camera '{work.camera}' is dated in the future: time {work.time}")
        return self._validate_observation(work) if isinstance(work, Observation) else work

    def _validate_observation(self, observation: Observation) -> Observation:
        if observation.embedder != self._models.tag:
            if not observation.crop_jpeg:
                raise MessageError(f"an observation from the embedder {observation.embedder} has no crop")
            (embedding,), (patches,) = self._models.embed_jpegs([observation.crop_jpeg])
            observation = dataclasses.replace(
                observation, embedder=self._models.tag, embedding=embedding, patches=patches
            )
        embedding, model = observation.embedding, self._models.patch_model
        reference_tracklets = next(iter(self._gallery.members.values()), None)
        has_valid_shape = embedding.ndim == 1 and (
            not reference_tracklets or embedding.shape == reference_tracklets[0].embedding_sum.total.shape
        )
        if not has_valid_shape or not 0.9 < embedding @ embedding < 1.1:
            raise MessageError(
                f"embedding must be a unit vector of the gallery's dimension, got shape {embedding.shape}"
            )
        if model and observation.patches is not None and observation.patches.shape != model.patch_shape:
            raise MessageError(f"patches must have shape {model.patch_shape}, got {observation.patches.shape}")
        if not 1e-3 <= observation.quality <= 1:
            raise MessageError(f"quality must be between 0.001 and 1, got {observation.quality}")
        if observation.since > observation.time:
            raise MessageError(f"since ({observation.since}) must not be later than time ({observation.time})")
        if observation.point and observation.point.time != observation.time:
            raise MessageError(f"point.time ({observation.point.time}) must equal time ({observation.time})")
        return observation


def reembed_gallery(tracklets: Sequence[Tracklet], models: LazyModels) -> None:
    log.info("Re-embedding the gallery's %d tracklets with %s", len(tracklets), models.tag)
    remaining = iter(tracklets)
    while batch := list(itertools.islice(remaining, _REEMBEDDING_BATCH_SIZE)):
        outputs = models.embed_jpegs([tracklet.exemplar.crop_jpeg for tracklet in batch])
        for tracklet, embedding, patches in zip(batch, *outputs, strict=True):
            tracklet.exemplar = crop = dataclasses.replace(tracklet.exemplar, embedding=embedding, patches=patches)
            tracklet.embedding_sum = EmbeddingSum(crop.quality * embedding, crop.quality)
