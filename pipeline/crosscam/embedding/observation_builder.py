"""Building observations from sampled crops."""

import logging
from collections.abc import Sequence
from pathlib import Path

from crosscam.config.site import EmbedderSettings
from crosscam.embedding.crop_sampler import Crop
from crosscam.embedding.embedder import Embedder
from crosscam.embedding.jpeg import encode_crop_jpeg, encode_jpeg
from crosscam.errors import CrosscamError
from crosscam.messages.types import Observation
from crosscam.reranking.dpml.model import SHIPPED_PATCH_MODEL, PatchModel

log = logging.getLogger(__name__)
FORMER_SHIPPED_TAGS = ("pse-a9ba859e1602a4f3",)
PATCH_MODEL_FILE = "dpml.safetensors"
"""The file name within a calibration directory."""


def load_patch_model(
    settings: EmbedderSettings, embedder: Embedder, calibration: Path | None = None
) -> PatchModel | None:
    return find_patch_model(settings, embedder.tag, calibration)


def find_patch_model(settings: EmbedderSettings, tag: str, calibration: Path | None = None) -> PatchModel | None:
    """Return the configured, calibrated or shipped patch model that fits the embedder `tag`, or None."""
    if not settings.patches:
        return None
    if settings.patch_model:
        model = PatchModel.load(settings.patch_model)
        if model.extractor == tag:
            return model
        if settings.model or model.extractor not in FORMER_SHIPPED_TAGS:
            raise CrosscamError(f"{settings.patch_model} was fitted to {model.extractor}, not to the embedder {tag}")
        log.warning("%s was fitted to an earlier release's embedder, and is not used", settings.patch_model)
    calibrated_paths = (
        [calibration / PATCH_MODEL_FILE] if calibration and (calibration / PATCH_MODEL_FILE).exists() else []
    )
    models = map(PatchModel.load, [*calibrated_paths, SHIPPED_PATCH_MODEL])
    return next((model for model in models if model.extractor == tag), None)


def build_observations(
    crops: Sequence[Crop], embedder: Embedder, patch_model: PatchModel | None, *, encodes_images: bool = True
) -> list[Observation]:
    """Embed `crops`, which may come from several cameras, as one batch.

    Without `encodes_images`, the observations have no JPEG images.
    """
    embeddings = embedder.embed_crops([crop.pixels for crop in crops])
    patches = (
        patch_model.describe(embeddings.feature_maps) if patch_model and embeddings.feature_maps is not None else None
    )
    return [
        Observation(
            camera=crop.camera,
            track=crop.tracked.track,
            frame=crop.tracked.frame,
            time=crop.tracked.time,
            since=crop.start_time,
            box=tuple(crop.tracked.box.round(1).tolist()),
            quality=crop.quality,
            beside=crop.concurrent_tracks,
            embedder=embedder.tag,
            embedding=embeddings.vectors[row],
            view=tuple(embeddings.views[row].tolist()),
            patches=None if patches is None else patches[row],
            crop_jpeg=encode_crop_jpeg(crop.pixels) if encodes_images else b"",
            context_jpeg=encode_jpeg(crop.context, max(crop.context.shape))
            if encodes_images and crop.context is not None
            else None,
            context_boxes=crop.context_boxes,
            point=crop.tracked.point,
        )
        for row, crop in enumerate(crops)
    ]
