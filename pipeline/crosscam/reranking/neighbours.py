"""Exact nearest neighbours by cosine distance, computed in blocks of rows to bound memory."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from crosscam.common.arrays import Floats, Integers, l2_normalise
from crosscam.errors import CrosscamError

_BLOCK_VALUES = 1 << 23
_MIN_BLOCK_ROWS = 32  # with fewer rows, a matrix product is limited by memory bandwidth


def iterate_row_blocks(row_count: int, row_size: int) -> Iterator[slice]:
    """Yield slices of `row_count` rows, each of about `_BLOCK_VALUES` values at `row_size` values a row."""
    block_row_count = max(_BLOCK_VALUES // max(row_size, 1), _MIN_BLOCK_ROWS)
    for start in range(0, row_count, block_row_count):
        yield slice(start, min(start + block_row_count, row_count))


def normalise_features(features: Floats) -> Floats:
    """Return N × D float32 features with rows of unit length. Features already in that form are not copied."""
    features = np.asarray(features, np.float32)
    if features.ndim != 2:
        raise CrosscamError(f"expected features of shape (items, dimensions), found {features.shape}")
    squared_lengths = np.einsum("nd,nd->n", features, features)
    if not np.isfinite(squared_lengths).all():
        raise CrosscamError("the features hold NaN, infinite or overflowing values")
    return features if np.allclose(squared_lengths, 1, atol=1e-5) else l2_normalise(features)


def find_nearest_neighbours(features: Floats, count: int) -> Integers:
    """Return N × min(count, N) indices: each item itself, then the others by distance, ties by index."""
    return find_nearest_and_farthest(features, count)[0]


def find_nearest_and_farthest(features: Floats, count: int) -> tuple[Integers, Floats]:
    """Return the result of `find_nearest_neighbours`, and each item's largest cosine distance to any item."""
    if count < 1:
        raise CrosscamError(f"the number of neighbours must be at least 1, got {count}")
    features = normalise_features(features)
    item_count = len(features)
    rank_lists, max_distances = (
        np.empty((item_count, min(count, item_count)), np.int32),
        np.empty(item_count, np.float32),
    )
    for rows in iterate_row_blocks(item_count, item_count):
        similarities = features[rows] @ features.T
        max_distances[rows] = 1 - similarities.min(1)
        np.fill_diagonal(similarities[:, rows], np.inf)  # ranks an item before its exact duplicates
        rank_lists[rows] = find_top_k(similarities, rank_lists.shape[1])
    return rank_lists, max_distances


def find_top_k(values: Floats, k: int) -> Integers:
    """Return the first `k` column indices of a stable descending sort of each row, without sorting the row."""
    row_count, column_count = values.shape
    group_count = min(column_count, 16 * k)
    # The group maxima are distinct entries of the row, so at least `k` entries reach this bound, and few more do.
    maxima = values[:, : column_count - column_count % group_count].reshape(row_count, -1, group_count).max(1)
    lower_bound = np.partition(maxima, -k, axis=1)[:, -k, None]
    rows, columns = np.divmod(np.flatnonzero(values >= lower_bound), column_count)
    order = np.lexsort((-values[rows, columns], rows))
    return columns[order][np.searchsorted(rows, np.arange(row_count))[:, None] + np.arange(k)]


def build_neighbour_matrix(rank_lists: Integers, weights: Floats | float = 1.0) -> csr_array:
    """Return a sparse N × N matrix whose row i has the weight of each rank of list i in that item's column.

    The weights of a repeated item are summed.
    """
    item_count, list_length = rank_lists.shape
    values = np.broadcast_to(np.asarray(weights, np.float32), rank_lists.shape).flatten()
    matrix = csr_array(
        (values, rank_lists.flatten(), np.arange(item_count + 1) * list_length), shape=(item_count, item_count)
    )
    matrix.sum_duplicates()
    return matrix


def compute_pair_similarities(features: Floats, first: Integers, second: Integers) -> Floats:
    """Return the dot product of `features[first[p]]` and `features[second[p]]` for each pair p."""
    similarities = np.empty(len(first), np.float32)
    for rows in iterate_row_blocks(len(first), features.shape[1]):
        similarities[rows] = np.einsum("pd,pd->p", features[first[rows]], features[second[rows]])
    return similarities
