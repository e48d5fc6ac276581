"""Batched feature extraction for the crops or tracklets of a data set. Large results are memory-mapped."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike

from crosscam.common.arrays import Floats, Integers, Pixels, l2_normalise, to_numpy
from crosscam.datasets.reid_dataset import ReidDataset
from crosscam.embedding.embedder import Embedder
from crosscam.errors import CrosscamError
from crosscam.reranking.dpml.colour_sift import compute_colour_sift_maps
from crosscam.reranking.dpml.model import PatchModel
from crosscam.reranking.dpml.patches import COLOUR_SIFT, compute_patch_grid

_BATCH_SIZE = 64
_MAX_IN_MEMORY_BYTES = 1 << 28

ProgressCallback = Callable[[str, int, int], None]
"""Receives the name of the stage, its number of completed steps and its total number of steps."""


class Features(NamedTuple):
    """One row for each item. An array that the extractor does not produce has no columns."""

    vectors: Floats
    patches: Floats

    def select_rows(self, rows: Integers | slice) -> "Features":
        return Features(self.vectors[rows], self.patches[rows])

    @property
    def embeddings(self) -> Floats | None:
        return self.vectors if self.vectors.size else None


@dataclass(frozen=True)
class FeatureExtractor:
    tag: str
    extract_batch: Callable[[Sequence[Pixels]], Features]

    @classmethod
    def from_colour_sift(cls, size: tuple[int, int]) -> Self:
        def extract_batch(crops: Sequence[Pixels]) -> Features:
            return Features(
                _create_empty_features(crops), compute_patch_grid(compute_colour_sift_maps(crops, size), COLOUR_SIFT)
            )

        return cls(COLOUR_SIFT, extract_batch)

    @classmethod
    def from_embedder(cls, embedder: Embedder, *, with_patches: bool) -> Self:
        def extract_batch(crops: Sequence[Pixels]) -> Features:
            embeddings = embedder.embed_crops(crops)
            if not with_patches:
                return Features(embeddings.vectors, _create_empty_features(crops))
            if embeddings.feature_maps is None:
                raise CrosscamError("an ONNX embedder has no feature map to compute patches from")
            return Features(embeddings.vectors, to_numpy(compute_patch_grid(embeddings.feature_maps, embedder.tag)))

        return cls(embedder.tag, extract_batch)

    def with_reduction(self, model: PatchModel) -> Self:
        if model.extractor != self.tag:
            raise CrosscamError(
                f"the patch model was fitted on {model.extractor}, but these patches come from {self.tag}; "
                "`crosscam train dpml` fits one for this extractor"
            )

        def extract_batch(crops: Sequence[Pixels]) -> Features:
            vectors, grids = self.extract_batch(crops)
            return Features(vectors, model.reduce(grids))

        return type(self)(self.tag, extract_batch)


def _create_empty_features(crops: Sequence[Pixels]) -> Floats:
    return np.empty((len(crops), 0), np.float32)


def allocate_zeros(shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> Floats:
    """Return zeros. A large array is mapped from an anonymous temporary file, so that it can be paged out."""
    byte_count = int(np.prod(shape)) * np.dtype(dtype).itemsize
    if byte_count <= _MAX_IN_MEMORY_BYTES:
        return np.zeros(shape, dtype)
    with tempfile.TemporaryFile() as file:
        # Not a sparse file: a full disk must raise an error now, not SIGBUS later.
        for _ in range(0, byte_count, 1 << 24):
            file.write(bytes(1 << 24))
        file.flush()
        return np.asarray(np.memmap(file, dtype, "r+", shape=shape))


def extract_features(
    datasets: Sequence[ReidDataset], extractor: FeatureExtractor, report_progress: ProgressCallback
) -> Features:
    """Extract the features of `datasets`, concatenated in order.

    A tracklet gets the mean over its frames. The resulting vectors have unit length.
    """
    items = [(dataset.source, dataset.get_frame_names(name)) for dataset in datasets for name in dataset.names]
    frames = ((row, source, frame) for row, (source, names) in enumerate(items) for frame in names)
    total_count, completed_count = sum(len(names) for _, names in items), 0
    pooled = None
    while batch := list(islice(frames, _BATCH_SIZE)):
        features = extractor.extract_batch([source.read_image(frame) for _, source, frame in batch])
        pooled = pooled or Features(*(allocate_zeros((len(items), *part.shape[1:]), part.dtype) for part in features))
        rows, starts, counts = np.unique([row for row, _, _ in batch], return_index=True, return_counts=True)
        for row, start, count in zip(rows, starts, counts, strict=True):
            for means, part in zip(pooled, features, strict=True):
                means[row] += part[start : start + count].sum(0, dtype=np.float32) / len(items[row][1])
        completed_count += len(batch)
        report_progress("Extracting features", completed_count, total_count)
    if pooled is None:
        raise CrosscamError(f"{datasets[0].source.path}: expected people seen by two or more cameras, found none")
    for start in range(0, len(items), _BATCH_SIZE):
        pooled.vectors[start : start + _BATCH_SIZE] = l2_normalise(pooled.vectors[start : start + _BATCH_SIZE])
    return pooled
