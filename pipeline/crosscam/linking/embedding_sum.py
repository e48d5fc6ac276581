"""The quality-weighted sum of several crops' embeddings."""

import math
import operator
from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce

from crosscam.common.arrays import Floats


@dataclass(eq=False, slots=True)
class EmbeddingSum:
    """Treated as immutable. It is not frozen because that triples the cost of construction."""

    total: Floats
    """The sum of the crops' embeddings, each multiplied by its quality."""
    weight: float
    """The sum of their qualities."""

    def __add__(self, other: "EmbeddingSum") -> "EmbeddingSum":
        return EmbeddingSum(self.total + other.total, self.weight + other.weight)

    def compute_unit_embedding(self, camera_mean: Floats) -> Floats:
        """Subtract `camera_mean` from the mean embedding, and scale the result to unit length."""
        centred = self.total - self.weight * camera_mean
        return centred / math.sqrt(max(float(centred.dot(centred)), 1e-12))


def sum_embeddings(parts: Iterable[EmbeddingSum]) -> EmbeddingSum:
    return reduce(operator.add, parts)
