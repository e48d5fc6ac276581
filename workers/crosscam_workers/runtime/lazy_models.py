"""A site's models, loaded on first use, for roles and commands that may not need them."""

import threading
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from crosscam.common.arrays import Floats, Pixels
from crosscam.common.dataset_files import decode_image
from crosscam.config.site import Site
from crosscam.detection.detections import Detections
from crosscam.embedding.embedder import Embedder, compute_embedder_tag, load_embedder, resolve_embedder_path
from crosscam.embedding.observation_builder import find_patch_model
from crosscam.errors import CrosscamError
from crosscam.inference.device import choose_device
from crosscam.inference.resize import compute_reduced_size, fit_image
from crosscam.inference.runner import PADDING_GREY
from crosscam.reranking.dpml.model import PatchModel

if TYPE_CHECKING:
    from crosscam.detection.detector import Detector
    from crosscam_workers.runtime.models import Models


class LazyModels:
    def __init__(self, site: Site, loaded_models: "Models | None" = None) -> None:
        self._site, self._lock = site, threading.Lock()
        self._detector: Detector | None = loaded_models.detector if loaded_models else None
        self._embedder: Embedder | None = loaded_models.embedder if loaded_models else None
        self.tag = (
            loaded_models.embedder.tag if loaded_models else compute_embedder_tag(resolve_embedder_path(site.embedder))
        )

    @cached_property
    def patch_model(self) -> PatchModel | None:
        site = self._site
        return find_patch_model(site.embedder, self.tag, site.calibration)

    def get_detector(self) -> "Detector":
        from crosscam.detection.models import load_detector

        site = self._site
        with self._lock:
            self._detector = self._detector or load_detector(
                site.detector, choose_device(site.device), site.calibration
            )
        return self._detector

    def detect_people(self, image: Pixels) -> Detections:
        """Detect people on a square canvas, so that images of any shape share one compiled network."""
        canvas_side = self._site.detector.size
        size = compute_reduced_size(image.shape[:2], canvas_side)
        (detections,) = self.get_detector().detect_images([fit_image(image, size, (canvas_side, canvas_side))])
        boxes = (detections.boxes * max(image.shape[:2]) / max(size)).clip(0, image.shape[1::-1] * 2)
        is_in_image = (boxes[:, 2:] - boxes[:, :2]).min(1, initial=2) >= 2
        return Detections(boxes[is_in_image], detections.scores[is_in_image])

    def get_embedder(self) -> Embedder:
        site = self._site
        with self._lock:
            self._embedder = self._embedder or load_embedder(
                site.embedder, choose_device(site.device), site.calibration
            )
        return self._embedder

    def embed_crops(self, crops: Sequence[Pixels]) -> tuple[Floats, Sequence[Floats | None]]:
        """Return the embeddings of `crops`, and each crop's patch descriptors if there is a patch model."""
        output = self.get_embedder().embed_crops(crops)
        if self.patch_model and output.feature_maps is not None:
            return output.vectors, list(self.patch_model.describe(output.feature_maps))
        return output.vectors, [None] * len(crops)

    def embed_jpegs(self, jpegs: Sequence[bytes]) -> tuple[Floats, Sequence[Floats | None]]:
        """Decode and embed stored crops. An undecodable crop is replaced by a grey image, which matches nobody."""
        return self.embed_crops(list(map(_decode_stored_crop, jpegs)))


def _decode_stored_crop(jpeg: bytes) -> Pixels:
    try:
        return decode_image(jpeg, "a stored crop")
    except CrosscamError:
        return np.full((8, 8, 3), PADDING_GREY, np.uint8)
