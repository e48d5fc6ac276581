import pytest
import torch
from torch.nn import functional

from crosscam.errors import CrosscamError
from crosscam.networks.spec import NetworkSpec
from crosscam.networks.weights import build_network
from crosscam.training.initialise import load_pose_network
from crosscam.training.memory import measure_free_bytes
from crosscam.training.pool import TargetProjection, build_pool, choose_group_count
from crosscam.training.recipe import Recipe
from crosscam.training.synthesis import IdentitySynthesiser

CPU = torch.device("cpu")


def create_recipe(steps=1, **pool):
    return Recipe(stages=[{"steps": steps}], batch_size=8, teachers={"first": "unused"}, pool=pool)


def test_pool_size_is_requested_size_or_follows_step_count():
    assert choose_group_count(create_recipe(crops=1000), 24, 512, 10**12) == 250
    assert choose_group_count(create_recipe(steps=1000), 24, 512, 10**12) == 100
    assert choose_group_count(create_recipe(steps=1), 24, 512, 10**12) == 6


def test_pool_shrinks_to_free_memory_with_warning(caplog):
    assert choose_group_count(create_recipe(crops=1_400_000), 24, 512, 8 * 10**9) == 46_860
    assert "reduced from 1400000 to 187441 crops" in caplog.text
    with pytest.raises(CrosscamError, match="cannot hold one batch of 8 crops"):
        choose_group_count(create_recipe(), 24, 512, 10**5)


def test_free_memory_respects_container_limit(tmp_path):
    (tmp_path / "memory.max").write_text("max\n")
    assert measure_free_bytes(CPU, tmp_path) > 10**6
    (tmp_path / "memory.max").write_text("1000000\n")
    assert measure_free_bytes(CPU, tmp_path) < 10**6


def test_targets_lose_camera_bias_and_are_padded_to_target_size():
    cameras = torch.arange(4000) // 4 % 2
    embeddings = functional.normalize(0.25 * torch.randn(4000, 16) + 2 * torch.eye(16)[cameras])
    targets = TargetProjection(embeddings, cameras, 32).compute_targets(embeddings, cameras).flatten(0, 1)
    assert embeddings[cameras == 0].mean(0).norm() > 0.85 and targets[cameras == 0].mean(0).norm() < 0.15
    assert targets.shape == (4000, 32) and torch.allclose(targets.norm(dim=1), torch.ones(4000))


def test_targets_are_centred_when_each_crop_has_its_own_camera():
    cameras, embeddings = torch.arange(400), functional.normalize(0.25 * torch.randn(400, 16) + 1)
    targets = TargetProjection(embeddings, cameras, 8).compute_targets(embeddings, cameras)
    assert targets.mean((0, 1)).norm() < 0.1


def test_pool_mixes_real_and_synthetic_groups_with_matching_targets(training_set):
    recipe, reports = create_recipe(crops=44, synthetic_fraction=0.5), []
    teacher = build_network(NetworkSpec(height=64, width=32, pose=False, views=False)).eval()
    synthesiser = IdentitySynthesiser(load_pose_network(recipe), CPU)
    pool = build_pool(recipe, training_set, [teacher], synthesiser, 512, reports.append)
    assert (pool.crops.shape, pool.targets.shape) == ((11, 4, 3, 128, 64), (11, 4, 512))
    assert (reports[-1].completed, reports[-1].total) == (6, 6)
    is_equal = (pool.crops[:, 0, None] == training_set.crops).flatten(2).all(2)
    is_real = is_equal.any(1)
    assert is_real.sum() == 6  # three of the six batches
    identities, targets = training_set.identities[is_equal[is_real].int().argmax(1)], pool.targets[is_real, 0].float()
    similarities, is_same = targets @ targets.T, identities[:, None] == identities
    assert similarities[is_same].min() > similarities[~is_same].max()
