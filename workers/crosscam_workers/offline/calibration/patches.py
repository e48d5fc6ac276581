"""Fitting a patch model to the identities that the matcher linked across a site's cameras."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from crosscam.common.arrays import Pixels
from crosscam.common.dataset_files import decode_image
from crosscam.datasets.reid_dataset import ReidDataset
from crosscam.embedding.embedder import Embedder
from crosscam.embedding.observation_builder import PATCH_MODEL_FILE
from crosscam.evaluation.extraction import FeatureExtractor
from crosscam.evaluation.fitting import fit_on_dataset, sample_one_row_per_camera
from crosscam.export.identities import IdentityHistory
from crosscam.messages.types import Event, Observation
from crosscam.reranking.dpml.fit import EQUAL_PATCH_WEIGHT, PatchSettings

MIN_IDENTITY_COUNT = 100
"""The shipped model was fitted on 751 identities. A model fitted on few would overfit them."""
_MIN_CROP_QUALITY = 0.5


@dataclass
class _InMemoryCrops:
    jpegs: dict[str, bytes]
    path: Path = Path("the site's crops")

    def read_image(self, name: str) -> Pixels:
        return decode_image(self.jpegs[name], name)


def calibrate_patches(
    observations: Sequence[Observation], events: Sequence[Event], embedder: Embedder, output_directory: Path
) -> dict[str, object]:
    """Save a patch model if enough identities appear in two cameras, and return a report."""
    history = IdentityHistory(events)
    selected = [observation for observation in observations if observation.quality >= _MIN_CROP_QUALITY]
    dataset = ReidDataset(
        _InMemoryCrops({observation.id: observation.crop_jpeg for observation in selected}),
        [observation.id for observation in selected],
        np.array(
            [
                history.identities(observation.camera, observation.track, np.array([observation.time]))[0]
                for observation in selected
            ]
        ),
        np.unique([observation.camera for observation in selected], return_inverse=True)[1],
    )
    linked_count = len(np.unique(dataset.identities[sample_one_row_per_camera(dataset, 0)]))
    if is_fitted := linked_count >= MIN_IDENTITY_COUNT and embedder.has_feature_maps:
        # The links came from the embedding, so they cannot be used to fit the patches' weight against it.
        settings = PatchSettings(patch_weight=EQUAL_PATCH_WEIGHT)
        model = fit_on_dataset(
            dataset, FeatureExtractor.from_embedder(embedder, with_patches=True), settings, 0, lambda *_: None
        )
        model.save(output_directory / PATCH_MODEL_FILE)
    return {"people_in_two_cameras": linked_count, "needs": MIN_IDENTITY_COUNT, "fitted": is_fitted}
