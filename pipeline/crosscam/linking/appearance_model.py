"""The fitted coefficients that turn appearance into a log-likelihood ratio of one person against two."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import ConfigDict, TypeAdapter, ValidationError, with_config

from crosscam.common.arrays import Floats
from crosscam.common.files import write_atomically
from crosscam.config.site import EmbedderSettings
from crosscam.errors import CrosscamError

SHIPPED_APPEARANCE_MODEL = Path(__file__).parents[1] / "shipped" / "appearance.json"
_CROP_VARIANCE, _CAMERA_VARIANCE = 0.5, 0.5
"""How much an embedding varies between crops and between cameras, relative to its variance between people."""
_IMPOSTOR_FRACTION, _MIN_IMPOSTOR_RANK = 0.02, 6
_MIN_COHORT_SIZE, _FULL_COHORT_SIZE = 40, 200


@with_config(ConfigDict(allow_inf_nan=False))
@dataclass(frozen=True)
class AppearanceModel:
    embedder: str
    """The tag of the embedder that it was fitted to."""
    embedding: tuple[float, float, float]
    """The coefficients of `build_embedding_features`."""
    impostors: tuple[float, float]
    """The coefficients of the impostor level and of 1."""
    ecn: tuple[float, float, float, float]
    """The coefficients of the ECN similarity, the cosine similarity, the impostor level and 1."""
    dpml: tuple[float, float]
    """The coefficients of how much closer DPML finds two crops than the embedding does, and of 1."""

    def score_embeddings(self, similarities: Floats, reliabilities: Floats) -> Floats:
        """`reliabilities` is the product of both sides' `compute_reliabilities`."""
        slope, quadratic, linear = self.embedding
        return reliabilities * (slope * similarities + quadratic * reliabilities + linear)

    def score_impostors(self, levels: Floats, cohort_size: int) -> Floats:
        """`levels` is the mean of both sides' `compute_impostor_levels`."""
        return compute_crowding(cohort_size) * np.polyval(self.impostors, levels)

    def save(self, path: Path) -> None:
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(TypeAdapter(AppearanceModel).dump_json(self, indent=2) + b"\n")

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            return TypeAdapter(cls).validate_json(path.read_bytes())
        except (OSError, ValidationError):
            raise CrosscamError(f"{path} is not an appearance model; `crosscam train appearance` writes one") from None


def load_appearance_model(settings: EmbedderSettings) -> AppearanceModel:
    return AppearanceModel.load(settings.appearance_model or SHIPPED_APPEARANCE_MODEL)


def build_embedding_features(similarities: Floats, reliabilities: Floats) -> Floats:
    """For Gaussian similarities whose mean grows with the reliability, the log-likelihood ratio is linear in these."""
    return np.column_stack([similarities * reliabilities, reliabilities**2, reliabilities])


def compute_reliabilities(camera_weights: Floats) -> Floats:
    """Return the expected cosine between each mean embedding and the person's true one, from N × C quality sums."""
    weights = camera_weights.sum(1) + 1e-6
    concentrations = (camera_weights**2).sum(1) / weights**2
    return (1 + _CROP_VARIANCE / weights + _CAMERA_VARIANCE * concentrations) ** -0.5


def compute_impostor_levels(unit_embeddings: Floats, cohort: Floats) -> Floats:
    """Return the similarity that 2% of the cohort reach. It is high for someone who dresses like many others."""
    if len(cohort) <= _MIN_COHORT_SIZE:
        return np.zeros(len(unit_embeddings), np.float32)
    rank = max(round(_IMPOSTOR_FRACTION * len(cohort)), _MIN_IMPOSTOR_RANK)
    return np.partition(unit_embeddings @ cohort.T, -rank)[:, -rank]


def compute_crowding(cohort_size: int) -> float:
    """Return how much rank statistics count, from 0 to 1. Among few people, anyone's nearest impostor ranks high."""
    return min(max((cohort_size - _MIN_COHORT_SIZE) / (_FULL_COHORT_SIZE - _MIN_COHORT_SIZE), 0), 1)
