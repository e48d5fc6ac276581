"""The distillation pool: real and synthetic groups of crops, each crop with the teachers' embedding as its target.

Caching the targets makes a step of the student independent of the teachers' cost.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from crosscam.errors import CrosscamError
from crosscam.networks.pse import PoseSensitiveNetwork
from crosscam.training.augment import augment_crops
from crosscam.training.data import CROP_HEIGHT, CROP_WIDTH, TrainingSet
from crosscam.training.forward import run_network_in_batches
from crosscam.training.memory import measure_free_bytes
from crosscam.training.progress import Progress, ProgressCallback
from crosscam.training.recipe import Recipe
from crosscam.training.sampler import GROUP_SIZE, GroupSampler
from crosscam.training.synthesis import IdentitySynthesiser

log = logging.getLogger(__name__)
_CROP_SHAPE = (3, CROP_HEIGHT, CROP_WIDTH)
_DRAWS_PER_CROP = 20
_CAMERA_PRIOR_CROPS = 50  # shrinks the mean of a camera with few crops towards the mean of all crops
_GROUP_MEAN_WEIGHT = 0.3  # moves a target towards the mean of its group, which averages out view and noise
_SYNTHESIS_PROBABILITY, _SYNTHESIS_AUGMENTATION = 0.92, 0.25


@dataclass(frozen=True)
class Pool:
    crops: Tensor
    """uint8, groups × `GROUP_SIZE` × 3 × 128 × 64."""
    targets: Tensor
    """float16 of unit length, groups × `GROUP_SIZE` × target size."""
    views: Tensor
    """Groups × `GROUP_SIZE`."""


class TargetProjection:
    """Turns teacher embeddings into targets: subtracts each camera's mean, and keeps the principal components."""

    def __init__(self, embeddings: Tensor, cameras: Tensor, target_size: int) -> None:
        crop_counts = cameras.bincount()
        sums = embeddings.new_zeros(len(crop_counts), embeddings.shape[1]).index_add_(0, cameras, embeddings)
        self._camera_means = (sums + _CAMERA_PRIOR_CROPS * embeddings.mean(0)) / (
            crop_counts[:, None] + _CAMERA_PRIOR_CROPS
        )
        centred = functional.normalize(embeddings - self._camera_means[cameras])
        # Double precision: with fewer crops than dimensions, the solver may not converge in single.
        basis = torch.linalg.eigh((centred.T @ centred).double())[1][:, -target_size:].float()
        self._basis = functional.pad(basis, (0, target_size - basis.shape[1]))

    def compute_targets(self, embeddings: Tensor, cameras: Tensor) -> Tensor:
        """Return groups × `GROUP_SIZE` × target size, for `embeddings` whose rows are in groups."""
        projected = functional.normalize((embeddings - self._camera_means[cameras]) @ self._basis)
        groups = projected.unflatten(0, (-1, GROUP_SIZE))
        return functional.normalize(groups.lerp(groups.mean(1, keepdim=True), _GROUP_MEAN_WEIGHT), dim=2)


def choose_group_count(recipe: Recipe, training_crop_count: int, target_size: int, free_bytes: int) -> int:
    """Return the number of groups that `recipe` asks for, or as many as fit its fraction of `free_bytes`."""
    draw_count = recipe.batch_size * sum(stage.steps for stage in recipe.stages)
    requested_crops = max(
        recipe.pool.crops or max(draw_count // _DRAWS_PER_CROP, training_crop_count), recipe.batch_size
    )
    crop_bytes = 3 * CROP_HEIGHT * CROP_WIDTH + target_size * torch.float16.itemsize + torch.int64.itemsize
    max_crops = int(recipe.pool.memory_fraction * free_bytes) // crop_bytes
    if max_crops < recipe.batch_size:
        raise CrosscamError(
            f"the pool cannot hold one batch of {recipe.batch_size} crops: {free_bytes / 1e6:.0f} MB are free, "
            f"and pool.memory_fraction is {recipe.pool.memory_fraction:g}"
        )
    if max_crops < requested_crops:
        log.warning(
            "The pool is reduced from %d to %d crops, to fit %.0f%% of the %.1f GB that are free.",
            *(requested_crops, max_crops, 100 * recipe.pool.memory_fraction, free_bytes / 1e9),
        )
    return min(requested_crops, max_crops) // GROUP_SIZE


@torch.no_grad()
def build_pool(
    recipe: Recipe,
    data: TrainingSet,
    teachers: Sequence[PoseSensitiveNetwork],
    synthesiser: IdentitySynthesiser,
    target_size: int,
    report_progress: ProgressCallback,
) -> Pool:
    """Build the pool. It depends only on the arguments and the free memory, so a resumed run can rebuild it."""

    def embed_crops(crops: Tensor) -> Tensor:
        return functional.normalize(torch.cat([run_network_in_batches(teacher, crops)[0] for teacher in teachers], 1))

    torch.manual_seed(recipe.seed)
    sampler, device = GroupSampler(data, recipe.batch_size), data.crops.device
    real_embeddings = embed_crops(data.crops)
    projection = TargetProjection(real_embeddings, data.cameras, target_size)
    group_count = choose_group_count(recipe, len(data.crops), target_size, measure_free_bytes(device))
    pool = Pool(
        torch.empty(group_count, GROUP_SIZE, *_CROP_SHAPE, dtype=torch.uint8, device=device),
        torch.empty(group_count, GROUP_SIZE, target_size, dtype=torch.float16, device=device),
        torch.empty(group_count, GROUP_SIZE, dtype=torch.int64, device=device),
    )
    starts, synthetic_batch_count = range(0, group_count, sampler.group_count), 0
    for batch_number, start in enumerate(starts, 1):
        count = min(sampler.group_count, group_count - start)
        rows, donor_rows = (sampler.sample_groups()[1][: count * GROUP_SIZE] for _ in range(2))
        crops, embeddings = data.crops[rows], real_embeddings[rows]
        if synthetic_batch_count < round(batch_number * recipe.pool.synthetic_fraction):
            synthetic_batch_count += 1
            images, _ = synthesiser.synthesise_identities(
                crops / 255, data.crops[donor_rows] / 255, _SYNTHESIS_PROBABILITY
            )
            crops = (augment_crops(images, _SYNTHESIS_AUGMENTATION)[0] * 255).round().byte()
            embeddings = embed_crops(crops)
        pool.crops[start : start + count] = crops.unflatten(0, (-1, GROUP_SIZE))
        pool.targets[start : start + count] = projection.compute_targets(embeddings, data.cameras[rows])
        pool.views[start : start + count] = data.views[rows].view(-1, GROUP_SIZE)
        report_progress(Progress("pool", batch_number, len(starts)))
    return pool
