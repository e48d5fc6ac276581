"""Fitting a patch model to labelled images: PCA, metrics, springs, patch weights and the fusion, in that order."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from crosscam.common.arrays import Floats, Integers
from crosscam.errors import CrosscamError
from crosscam.reranking.choices import Method
from crosscam.reranking.dpml.clusters import cluster_locations, compute_metric_aucs
from crosscam.reranking.dpml.deformation import iterate_symmetric_costs
from crosscam.reranking.dpml.kissme import PositivePairs, learn_projections
from crosscam.reranking.dpml.model import Fusion, PatchModel
from crosscam.reranking.dpml.patches import COLOUR_SIFT, compute_displacements
from crosscam.reranking.dpml.tuning import SPRING_GRID, learn_fusion, learn_weights, search_springs

EQUAL_PATCH_WEIGHT = 0.5
"""For identities in the embedder's training set, on which it is so accurate that a fitted weight would be near 0."""
_RIDGE = 0.3
_FOLD_COUNT = 3
_ROUND_COUNT = 2 * _FOLD_COUNT
_MIN_IDENTITY_COUNT = 2 * _FOLD_COUNT
_MAX_TUNING_COSTS = 1 << 26
_MAX_PCA_VALUES = 1 << 26


@dataclass(frozen=True)
class PatchSettings:
    method: Method = Method.dpml
    dimension_count: int | None = None
    """After PCA. More keep more detail, and cost time, bytes and training pairs. None: the extractor's default."""
    metric_count: int | None = None
    """More metrics fit each body part better and need more training pairs. None: one for each patch location."""
    patch_weight: float | None = None
    """The weight in the fused distance. None fits it, which is valid only on identities new to the embedder."""

    def get_dimension_count(self, extractor: str) -> int:
        # The paper keeps 35 dimensions for a patch. With a ridge on the covariances, more dimensions are more accurate.
        return self.dimension_count or (128 if extractor != COLOUR_SIFT else 62 if self.method is Method.kissme else 90)


def fit_patch_model(
    grids: Floats, pairs: PositivePairs, extractor: str, settings: PatchSettings, embeddings: Floats | None = None
) -> PatchModel:
    """Fit a model to N × rows × columns × F patch `grids`. With N × D `embeddings`, also fit the fusion."""
    if (identity_count := len(np.unique(pairs.identities))) < _MIN_IDENTITY_COUNT:
        raise CrosscamError(
            f"a patch model needs {_MIN_IDENTITY_COUNT} or more people seen by two cameras, found {identity_count}"
        )
    if not np.isfinite(grids).all():
        raise CrosscamError("the patch features hold NaN or infinite values")
    if settings.method is Method.kissme:
        grids = grids.reshape(len(grids), 1, 1, -1)
    model = _fit_pca(grids, extractor, settings.get_dimension_count(extractor))
    validation = _CrossValidation(model.reduce(grids).astype(np.float32), pairs, grids.shape[1])
    metric_indices = validation.cluster_regions(settings.metric_count or len(model.weights))
    model = replace(model, metric_of=metric_indices, projections=validation.fit_projections(pairs, metric_indices))
    if settings.method is Method.dpml:
        springs = SPRING_GRID * validation.compute_impostor_cost(model)
        costs = validation.compute_held_out_costs(model, springs)
        spring_indices = search_springs(costs, validation.cluster_regions(2))
        costs = costs[spring_indices, np.arange(len(spring_indices))]
        model = replace(model, springs=springs[spring_indices], weights=learn_weights(costs))
    elif embeddings is not None:
        costs = validation.compute_held_out_costs(model, model.springs[:1])[0]
    if embeddings is None:
        return model
    fusion = learn_fusion(
        validation.compute_held_out_cosines(embeddings), np.tensordot(model.weights, costs, 1), settings.patch_weight
    )
    return replace(model, fusion=fusion)


def _fit_pca(grids: Floats, extractor: str, dimension_count: int) -> PatchModel:
    """Return a rigid Euclidean model with one PCA for all locations, so that any two patches can be compared."""
    from sklearn.decomposition import PCA  # only fitting needs scikit-learn

    _, row_count, column_count, feature_count = grids.shape
    sample = grids[:: -(-grids.size // _MAX_PCA_VALUES)].reshape(-1, feature_count).astype(np.float32)
    dimension_count = min(dimension_count, feature_count, len(sample) - 1)
    pca = PCA(dimension_count, copy=False, random_state=0).fit(sample)
    location_count = row_count * column_count
    return PatchModel(
        extractor,
        mean=pca.mean_,
        basis=np.ascontiguousarray(pca.components_.T),
        projections=np.eye(dimension_count, dtype=np.float32)[None],
        metric_of=np.zeros(location_count, int),
        displacements=compute_displacements(row_count, column_count),
        springs=np.full(location_count, np.inf, np.float32),
        weights=np.full(location_count, 1 / location_count, np.float32),
        fusion=Fusion(),
    )


class _CrossValidation:
    """Reduced patches, their positive pairs, and rounds of held-out identities with one pair each."""

    def __init__(self, patches: Floats, pairs: PositivePairs, row_count: int) -> None:
        self._patches, self._pairs, self._row_count = patches, pairs, row_count
        generator = np.random.default_rng(0)
        max_round_size = int(np.sqrt(_MAX_TUNING_COSTS / len(SPRING_GRID) / patches.shape[1] / _ROUND_COUNT))
        self._rounds: list[PositivePairs] = []
        for _ in range(_ROUND_COUNT // _FOLD_COUNT):
            shuffled = generator.permutation(len(pairs.first))
            one_pair_per_identity = generator.permutation(
                shuffled[np.unique(pairs.identities[shuffled], return_index=True)[1]]
            )
            round_size = min(len(one_pair_per_identity) // _FOLD_COUNT, max_round_size)
            self._rounds += map(
                pairs.select_rows, one_pair_per_identity[: round_size * _FOLD_COUNT].reshape(_FOLD_COUNT, round_size)
            )
        self._sample = pairs.select_rows(one_pair_per_identity[: max_round_size * _FOLD_COUNT])

    def fit_projections(self, pairs: PositivePairs, metric_indices: Integers) -> Floats:
        return learn_projections(self._patches, pairs, metric_indices, _RIDGE)

    def cluster_regions(self, region_count: int) -> Integers:
        location_count = self._patches.shape[1]
        if region_count == 1 or region_count >= location_count:
            return np.arange(location_count) % region_count
        return cluster_locations(self._metric_aucs, region_count)

    @cached_property
    def _metric_aucs(self) -> Floats:
        location_metrics = self.fit_projections(self._pairs, np.arange(self._patches.shape[1]))
        first, second = self._patches[self._sample.first], self._patches[self._sample.second]
        return compute_metric_aucs(first, second, location_metrics).reshape(self._row_count, -1)

    def compute_impostor_cost(self, model: PatchModel) -> np.float32:
        differences = self._patches[self._sample.first] - self._patches[np.roll(self._sample.second, 1)]
        return np.float32(max(np.square(model.rigid_vectors(differences)).sum(1).mean(), 1e-9))

    def compute_held_out_costs(self, model: PatchModel, springs: Floats) -> Floats:
        """Compute symmetric equation 8, springs × K × rounds × n × n, with metrics fitted without each round.

        The paper tunes on the pairs that its metrics were fitted to. The rigid metrics overfit those pairs, which hides
        what a spring or the embedding adds for a new identity.
        """
        round_size = len(self._rounds[0].first)
        costs = np.empty((len(springs), len(model.weights), _ROUND_COUNT, round_size, round_size), np.float32)
        for index, held_out in enumerate(self._rounds):
            training_pairs = self._pairs.select_rows(
                np.flatnonzero(~np.isin(self._pairs.identities, held_out.identities))
            )
            metrics = self.fit_projections(training_pairs, model.metric_of)[model.metric_of]
            first, second = (self._patches[None, side] for side in (held_out.first, held_out.second))
            for location, location_costs in enumerate(
                iterate_symmetric_costs(first, second, metrics, model.displacements, [springs] * len(metrics))
            ):
                costs[:, location, index] = location_costs[:, 0]
        return costs

    def compute_held_out_cosines(self, embeddings: Floats) -> Floats:
        return np.stack([1 - embeddings[held_out.first] @ embeddings[held_out.second].T for held_out in self._rounds])
