"""Binary hash codes of vectors, for approximate nearest-neighbour search by Hamming distance."""

from functools import cache
from hashlib import shake_128

import numpy as np
from numpy.typing import NDArray

from crosscam.common.arrays import Floats, Integers

CODE_BYTES = 128
BinaryCodes = NDArray[np.uint8]


def compute_binary_codes(vectors: Floats) -> BinaryCodes:
    """Return 1,024-bit random-hyperplane codes, whose Hamming distance is proportional to the vectors' angle.

    Each vector's mean is subtracted first. Otherwise non-negative embeddings would all have similar codes.
    """
    return np.packbits(
        (vectors - vectors.mean(-1, keepdims=True)) @ _create_hyperplanes(vectors.shape[-1]) > 0, axis=-1
    )


def compute_sign_codes(vectors: Floats) -> BinaryCodes:
    """Return one sign bit per dimension: a cheaper and coarser code, for `vectors` that are centred on zero."""
    return np.packbits(vectors > 0, axis=-1)


def find_nearest_codes(query_codes: BinaryCodes, codes: BinaryCodes, count: int) -> Integers:
    """Return the indices of the `count` nearest `codes` for each query. `count` must be less than `len(codes)`."""
    import faiss

    faiss.omp_set_num_threads(1)  # the setting is per thread, and the other cores are in use
    return faiss.knn_hamming(query_codes, codes, count)[1]


@cache
def _create_hyperplanes(dimension_count: int) -> Floats:
    """Derive the hyperplanes from a hash: they are part of the archive format, and NumPy's generators may change."""
    bits = np.unpackbits(np.frombuffer(shake_128(b"crosscam").digest(dimension_count * CODE_BYTES), np.uint8))
    return bits.reshape(dimension_count, -1).astype(np.float32) * 2 - 1
