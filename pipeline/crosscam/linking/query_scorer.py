"""The scorer's appearance terms for a query: images of a person from no known camera or time."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from crosscam.common.arrays import Floats, l2_normalise
from crosscam.linking.appearance_model import AppearanceModel, compute_impostor_levels, compute_reliabilities

_IMAGE_QUALITY = 0.8
_MIN_PERSON_COUNT = 50
"""Added to `person_count`, because the person of a query may be none of those people."""


@dataclass(frozen=True, eq=False)
class MeanEmbeddings:
    """N queries, appearances or people."""

    embeddings: Floats
    """N × D: means of unit embeddings."""
    camera_weights: Floats
    """N × C: the sums of the crops' qualities in each camera."""

    @classmethod
    def from_queries(cls, embeddings: Floats, image_counts: Floats) -> Self:
        return cls(embeddings, _IMAGE_QUALITY * np.maximum(image_counts, 1)[:, None])

    @cached_property
    def reliabilities(self) -> Floats:
        return compute_reliabilities(self.camera_weights)

    @cached_property
    def squared_norms(self) -> Floats:
        return (self.embeddings**2).sum(1)


@dataclass(frozen=True, eq=False)
class QueryScorer:
    """The appearance model with the statistics of a site at one time."""

    model: AppearanceModel
    cohort: Floats
    """A sample of the site's unit embeddings."""
    person_count: int
    """The number of people whom a candidate could be, which gives the prior odds."""

    def compute_impostor_levels(self, queries: Floats, site_mean: Floats) -> Floats:
        """Return the `query_levels` for `score_candidates`. `site_mean` is the mean of the camera means."""
        return compute_impostor_levels(l2_normalise(queries - site_mean), self.cohort)

    def score_candidates(
        self, queries: MeanEmbeddings, query_levels: Floats, candidates: MeanEmbeddings, camera_means: Floats
    ) -> Floats:
        """Return Q × N log-odds that a query and a candidate are one person.

        Each candidate's row of `camera_means` is subtracted from both sides.
        """
        centred = l2_normalise(candidates.embeddings - camera_means)
        both = np.vstack([centred, camera_means], dtype=np.float32)
        products, mean_products = np.hsplit(queries.embeddings @ both.T, 2)
        squared_norms = np.add.outer(queries.squared_norms, (camera_means**2).sum(1)) - 2 * mean_products
        similarities = (products - (camera_means * centred).sum(1)) / np.sqrt(np.maximum(squared_norms, 1e-6))
        levels = np.add.outer(query_levels, compute_impostor_levels(both[: len(centred)], self.cohort)) / 2
        return (
            self.model.score_embeddings(similarities, np.outer(queries.reliabilities, candidates.reliabilities))
            + self.model.score_impostors(levels, len(self.cohort))
            - math.log(self.person_count + _MIN_PERSON_COUNT)
        )
