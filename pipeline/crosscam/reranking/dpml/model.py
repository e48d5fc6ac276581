"""A fitted patch model, which reduces patches, compares them and fuses the result with the cosine distance."""

from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Self

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from crosscam.common.arrays import DeviceArray, Floats, Integers, move_to_device_of, to_numpy
from crosscam.common.files import write_atomically
from crosscam.errors import CrosscamError
from crosscam.reranking.dpml.deformation import iterate_symmetric_costs
from crosscam.reranking.dpml.kissme import compute_rigid_vectors
from crosscam.reranking.dpml.patches import compute_patch_grid

SHIPPED_PATCH_MODEL = Path(__file__).parents[2] / "shipped" / "dpml.safetensors"
_EXTRACTOR_KEY = "crosscam.patch_extractor"
_ARRAY_NAMES = ("mean", "basis", "projections", "metric_of", "displacements", "springs", "weights")
_PAIR_BATCH_SIZE = 256


@dataclass(frozen=True)
class Fusion:
    """The weighted sum of a cosine distance and a patch distance, which `scale` and `offset` map to the same scale."""

    patch_weight: float = 1.0
    scale: float = 1.0
    offset: float = 0.0

    def __call__(self, cosine_distances: Floats, patch_distances: Floats) -> Floats:
        return (1 - self.patch_weight) * cosine_distances + self.patch_weight * (
            self.scale * patch_distances + self.offset
        )


@dataclass(frozen=True, eq=False)
class PatchModel:
    """K patches of F features each, reduced to d dimensions. Whole-box KISSME is the case K = 1."""

    extractor: str
    """`COLOUR_SIFT`, or the tag of the embedder whose feature maps it was fitted on."""
    mean: Floats
    """F values: the mean that PCA subtracts."""
    basis: Floats
    """F × d: the principal components."""
    projections: Floats
    """m × d × d: each metric M as L, with M = L Lᵀ."""
    metric_of: Integers
    """K indices into `projections`: the metric of each patch location."""
    displacements: Floats
    """K × K: Δ of equation 8."""
    springs: Floats
    """K: α of equation 8. Infinite everywhere in a rigid model."""
    weights: Floats
    """K: w of equation 9, with sum one."""
    fusion: Fusion

    @property
    def patch_shape(self) -> tuple[int, int]:
        """The number of patches, K, and their dimension after PCA, d."""
        return len(self.weights), self.basis.shape[1]

    def describe(self, feature_maps: DeviceArray) -> Floats:
        """Return N × K × d float16 patch vectors for the extractor's N × C × rows × columns `feature_maps`."""
        return self.reduce(compute_patch_grid(feature_maps, self.extractor))

    def reduce(self, grids: DeviceArray) -> Floats:
        """Project the output of `compute_patch_grid` to N × K × d float16 patch vectors."""
        patch_count, feature_count = len(self.weights), len(self.basis)
        if np.prod(grids.shape[1:]) != patch_count * feature_count:
            raise CrosscamError(
                f"these feature maps are not from {self.extractor}, on which the patch model was fitted"
            )
        # One product for each crop, so that its rounding does not depend on the length of the batch.
        centred = grids.reshape(len(grids), patch_count, feature_count) - move_to_device_of(self.mean, grids)
        return to_numpy(centred @ move_to_device_of(self.basis, grids)).astype(np.float16)

    def distances(self, patches_a: Floats, patches_b: Floats) -> Floats:
        """Return the symmetric distance of each of P pairs, given as two arrays of P × K × d patches."""
        first, second = self._validate_patches(patches_a), self._validate_patches(patches_b)
        if len(first) != len(second):
            raise CrosscamError(f"patches_a and patches_b must have equal lengths, got {len(first)} and {len(second)}")
        distances = np.empty(len(first), np.float32)
        for start in range(0, len(first), _PAIR_BATCH_SIZE):
            rows = slice(start, start + _PAIR_BATCH_SIZE)
            distances[rows] = self._compute_dissimilarity(first[rows, None], second[rows, None]).ravel()
        return distances

    def distance_matrix(self, patches_a: Floats, patches_b: Floats) -> Floats:
        """Return the distances of all of `patches_a` to all of `patches_b`, each of up to a few hundred items.

        The cost for each pair is far lower than that of `distances`.
        """
        return self._compute_dissimilarity(
            self._validate_patches(patches_a)[None], self._validate_patches(patches_b)[None]
        )[0]

    def rigid_vectors(self, patches: Floats) -> Floats:
        """Return N × Kd vectors whose squared distance equals this model's distance without deformation."""
        weighted_projections = self.projections[self.metric_of] * np.sqrt(self.weights)[:, None, None]
        return compute_rigid_vectors(self._validate_patches(patches), weighted_projections)

    def fuse(self, cosine_distances: Floats, patch_distances: Floats) -> Floats:
        """Return the fused distances, which are non-negative and on about the scale of the cosine distance."""
        return np.maximum(self.fusion(np.asarray(cosine_distances), np.asarray(patch_distances)), 0)

    def _compute_dissimilarity(self, first: Floats, second: Floats) -> Floats:
        """Compute equation 9, B × Q × G, from B × Q × K × d and B × G × K × d patches."""
        metrics = (self.projections[metric] for metric in self.metric_of)
        costs = iterate_symmetric_costs(first, second, metrics, self.displacements, self.springs[:, None])
        return np.sum([weight * cost[0] for weight, cost in zip(self.weights, costs, strict=True)], axis=0)

    def _validate_patches(self, patches: Floats) -> Floats:
        patches, expected_shape = np.asarray(patches, np.float32), self.patch_shape
        if len(patches) == 0:
            return patches.reshape(0, *expected_shape)
        if patches.shape[1:] != expected_shape:
            raise CrosscamError(
                f"expected patches of shape N × {expected_shape[0]} × {expected_shape[1]}, found {patches.shape}"
            )
        if not np.isfinite(patches).all():
            raise CrosscamError("the patches hold NaN or infinite values")
        return patches

    def save(self, path: Path) -> None:
        """Write a safetensors file, with `basis` and `projections` in half precision."""
        arrays = {name: np.ascontiguousarray(getattr(self, name)) for name in _ARRAY_NAMES}
        arrays |= {name: arrays[name].astype(np.float16) for name in ("basis", "projections")}
        arrays["fusion"] = np.array(astuple(self.fusion))
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(save(arrays, {_EXTRACTOR_KEY: self.extractor}))

    @classmethod
    def load(cls, path: Path) -> Self:
        if not path.is_file():
            raise CrosscamError(f"there is no patch model at {path}; `crosscam train dpml` creates one")
        try:
            with safe_open(path, "numpy") as file:
                extractor = (file.metadata() or {})[_EXTRACTOR_KEY]
                arrays = {name: file.get_tensor(name) for name in _ARRAY_NAMES}
                fusion = Fusion(*file.get_tensor("fusion").tolist())
        except (SafetensorError, KeyError):
            raise CrosscamError(f"{path} is not a patch model; `crosscam train dpml` creates one") from None
        arrays |= {name: values.astype(np.float32) for name, values in arrays.items() if values.dtype == np.float16}
        return cls(extractor, **arrays, fusion=fusion)
