"""Re-ranked distances for a caller's embeddings."""

import dataclasses
import numbers
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from crosscam.api.arrays import convert_to_floats
from crosscam.api.errors import ArgumentTypeError, ArgumentValueError
from crosscam.common.arrays import Floats
from crosscam.reranking.choices import PARAMETER_NAMES, Reranking
from crosscam.reranking.ecn import EcnParameters
from crosscam.reranking.rerank import iterate_distance_blocks


def rerank_distances(
    query_embeddings: ArrayLike,
    gallery_embeddings: ArrayLike,
    method: Literal["ecn", "ecn-distance", "rank-list", "k-reciprocal", "none"] = "ecn",
    *,
    t: int | None = None,
    q: int | None = None,
    k: int | None = None,
) -> NDArray[np.float64]:
    """Return the distance from each query to each gallery item, as an array of shape (queries, gallery items).

    The distances order the candidates of a query. They do not say whether the nearest is the same person.

    Args:
        query_embeddings: An array of shape (queries, D), from any model. Rows are compared by their cosine.
        gallery_embeddings: An array of shape (gallery items, D).
        method: "none" gives the cosine distance. docs/reranking.md describes the others.
        t: ECN's number of immediate neighbours.
        q: The number of neighbours of each of those.
        k: The number of ranks that count when two rank lists are compared. The defaults of t, q and k are the
            paper's 3, 8 and 25, and are scaled down for fewer than 50 embeddings in all.
    """
    if method not in list(Reranking):
        raise ArgumentValueError(f"method must be one of {', '.join(Reranking)}, got {method!r}")
    overrides = {name: value for name, value in {"t": t, "q": q, "k": k}.items() if value is not None}
    for name, value in overrides.items():
        if name not in PARAMETER_NAMES.get(Reranking(method), ""):
            raise ArgumentValueError(f"{name} has no effect with method '{method}'")
        if not isinstance(value, numbers.Integral):
            raise ArgumentTypeError(f"{name} must be an integer, got {type(value).__name__}")
    queries = _parse_embeddings(query_embeddings, "query_embeddings")
    gallery = _parse_embeddings(gallery_embeddings, "gallery_embeddings")
    distances = np.empty((len(queries), len(gallery)))
    if not distances.size:
        return distances
    if queries.shape[1] != gallery.shape[1]:
        raise ArgumentValueError(
            f"query_embeddings has {queries.shape[1]} dimensions, but gallery_embeddings has {gallery.shape[1]}"
        )
    pool, parameters = np.vstack([queries, gallery]), EcnParameters()
    if len(pool) < 2 * parameters.k:  # rank lists that cover most of the pool are all alike
        parameters = EcnParameters.for_pool(len(pool))
    first_row = 0
    for block in iterate_distance_blocks(
        pool, len(queries), Reranking(method), dataclasses.replace(parameters, **overrides)
    ):
        distances[first_row : first_row + len(block)] = block
        first_row += len(block)
    return distances


def _parse_embeddings(embeddings: ArrayLike, name: str) -> Floats:
    array = convert_to_floats(embeddings, name, np.float32)
    if array.shape[:1] != (0,) and (array.ndim != 2 or not array.size):
        raise ArgumentValueError(f"{name} must have shape (N, D), with one embedding in each row, got {array.shape}")
    return array
