"""Query-to-gallery distances under any re-ranking method, computed in blocks of queries."""

from collections.abc import Callable, Iterator

from crosscam.common.arrays import Floats
from crosscam.errors import CrosscamError
from crosscam.reranking.choices import Reranking
from crosscam.reranking.ecn import CosineEcn, EcnParameters, RankListEcn
from crosscam.reranking.neighbours import iterate_row_blocks, normalise_features
from crosscam.reranking.reciprocal import KReciprocal


def iterate_distance_blocks(
    features: Floats, query_count: int, method: Reranking, parameters: EcnParameters | None = None
) -> Iterator[Floats]:
    """Return consecutive row blocks of the queries × gallery distance matrix.

    `features` holds the `query_count` queries, followed by the gallery.
    """
    if not 0 < query_count < len(features):
        raise CrosscamError("ranking needs at least one query and one gallery item")
    compute_rows = _create_distance_function(
        normalise_features(features), Reranking(method), parameters or EcnParameters()
    )
    return (compute_rows(rows)[:, query_count:] for rows in iterate_row_blocks(query_count, len(features)))


def _create_distance_function(
    features: Floats, method: Reranking, parameters: EcnParameters
) -> Callable[[slice], Floats]:
    def compute_cosine_rows(rows: slice) -> Floats:
        return 1 - features[rows] @ features.T

    if method is Reranking.none:
        return compute_cosine_rows
    if method is Reranking.k_reciprocal:
        return KReciprocal(features).compute_rows
    if method is Reranking.ecn_distance:
        return CosineEcn(features, parameters).compute_rows
    ecn = RankListEcn(features, parameters, expand=method is Reranking.ecn)

    def compute_rows_with_cosine_tie_break(rows: slice) -> Floats:
        distances = ecn.compute_rows(rows)
        distances += ecn.step / 4 * compute_cosine_rows(rows)  # at most half a step, so it only breaks ties
        return distances

    return compute_rows_with_cosine_tie_break
