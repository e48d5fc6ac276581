"""Converting a stored watch to the current embedder. Embeddings of different embedders are not comparable."""

import dataclasses

from crosscam.messages.types import Watch
from crosscam_workers.runtime.lazy_models import LazyModels


def reembed_watch(watch: Watch, models: LazyModels) -> Watch:
    """Return `watch` with an embedding from `models`, computed from its crops if it has another embedder's."""
    if watch.embedder == models.tag:
        return watch
    embeddings, _ = models.embed_jpegs(watch.crops)
    return dataclasses.replace(watch, embedder=models.tag, embedding=embeddings.mean(0))
