"""Query-to-gallery distances under a patch model, fused with the embedding where there is one."""

from collections.abc import Iterator

import numpy as np

from crosscam.common.arrays import Floats
from crosscam.evaluation.extraction import Features, allocate_zeros
from crosscam.reranking.dpml.kissme import compute_squared_distances
from crosscam.reranking.dpml.model import PatchModel
from crosscam.reranking.neighbours import iterate_row_blocks

SHORTLIST_SIZE = 100
_MAX_EXHAUSTIVE_GALLERY_SIZE = 500


def iterate_patch_distance_blocks(model: PatchModel, features: Features, query_count: int) -> Iterator[Floats]:
    """Yield row blocks of the queries × gallery distances. `features` holds the queries, followed by the gallery.

    A small gallery is scored entirely with the deformable model. A large one is ranked with rigid patches, and the
    first `SHORTLIST_SIZE` items of each query are rescored with the deformable model.
    """
    query, gallery = features.select_rows(slice(query_count)), features.select_rows(slice(query_count, None))
    gallery_size = len(gallery.patches)
    is_deformable = bool(np.isfinite(model.springs).any())
    is_exhaustive = is_deformable and gallery_size <= _MAX_EXHAUSTIVE_GALLERY_SIZE
    gallery_vectors = None if is_exhaustive else _compute_rigid_vectors(model, gallery.patches)
    for rows in iterate_row_blocks(query_count, gallery_size * (len(model.weights) if is_exhaustive else 1)):
        query_block = query.select_rows(rows)
        cosine_distances = 1 - query_block.vectors @ gallery.vectors.T  # a constant if there are no embeddings
        if gallery_vectors is None:
            yield model.fusion(cosine_distances, model.distance_matrix(query_block.patches, gallery.patches))
            continue
        distances = model.fusion(
            cosine_distances, compute_squared_distances(model.rigid_vectors(query_block.patches), gallery_vectors)
        )
        if is_deformable:
            for row, patches, cosine_row in zip(distances, query_block.patches, cosine_distances, strict=True):
                # Deformation only lowers a distance, so the shortlist stays ahead of the other items.
                shortlist = np.argpartition(row, SHORTLIST_SIZE)[:SHORTLIST_SIZE]
                rescored = model.distance_matrix(patches[None], gallery.patches[shortlist])[0]
                row[shortlist] = model.fusion(cosine_row[shortlist], rescored)
        yield distances


def _compute_rigid_vectors(model: PatchModel, patches: Floats) -> Floats:
    vectors = allocate_zeros((len(patches), patches[0].size))
    for rows in iterate_row_blocks(*vectors.shape):
        vectors[rows] = model.rigid_vectors(patches[rows])
    return vectors
