"""The spring model (section 3.2): each patch is matched to the patch of lowest cost in the other image."""

from collections.abc import Iterable, Iterator

import numpy as np

from crosscam.common.arrays import Floats
from crosscam.reranking.dpml.kissme import compute_squared_distances


def iterate_symmetric_costs(
    first: Floats, second: Floats, metrics: Iterable[Floats], displacements: Floats, springs: Iterable[Floats]
) -> Iterator[Floats]:
    """Yield springs × B × Q × G costs for each location, from B × Q × K × d and B × G × K × d patches.

    Equation 8 is not symmetric, and a live match has no query side or gallery side, so both directions are averaged.
    """
    first, second = (np.ascontiguousarray(np.moveaxis(side, 2, 0)) for side in (first, second))
    for index, location_model in enumerate(zip(metrics, displacements, springs, strict=True)):
        yield (
            compute_deformable_costs(first[index], second, *location_model).swapaxes(2, 3)
            + compute_deformable_costs(second[index], first, *location_model)
        ) / 2


def compute_deformable_costs(
    query_patches: Floats, gallery_patches: Floats, projection: Floats, displacement: Floats, springs: Floats
) -> Floats:
    """Compute equation 8 for one location k under each spring constant, springs × B × G × Q.

    Each of B batches compares Q images with G images. `query_patches` is patch k of the former, B × Q × d, and
    `gallery_patches` is every patch of the latter, K × B × G × d. `displacement` is Δ(k, l) for each location l. An
    infinite spring constant makes the patch rigid.
    """
    projected_queries = _project_patches(query_patches, projection)
    order = np.argsort(displacement, kind="stable")
    rigid_costs = compute_squared_distances(_project_patches(gallery_patches[order[0]], projection), projected_queries)
    # Appearance costs are non-negative, so a location whose deformation cost exceeds the rigid cost is skipped.
    target_locations = order[1:]
    target_counts = [int(np.sum(spring * displacement[target_locations] < rigid_costs.max())) for spring in springs]
    appearance_costs = compute_squared_distances(
        _project_patches(gallery_patches[target_locations[: max(target_counts)]], projection), projected_queries
    )
    costs = np.stack([rigid_costs] * len(springs))
    for min_costs, spring, target_count in zip(costs, springs, target_counts, strict=True):
        for appearance_cost, deformation_cost in zip(
            appearance_costs[:target_count], spring * displacement[target_locations], strict=False
        ):
            np.minimum(min_costs, appearance_cost + deformation_cost, out=min_costs)
    return np.maximum(costs, 0, out=costs)


def _project_patches(patches: Floats, projection: Floats) -> Floats:
    """Project with a single matrix product. NumPy would compute one for each leading index."""
    return (patches.reshape(-1, len(projection)) @ projection).reshape(patches.shape)
