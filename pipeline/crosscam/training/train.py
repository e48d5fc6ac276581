"""Training of a network from a recipe and a training set to a weights file."""

import dataclasses
from pathlib import Path

import torch
from torch import Tensor, nn

from crosscam.evaluation.retrieval import score_retrieval
from crosscam.networks.pose import PoseNetwork
from crosscam.networks.spec import SHIPPED_WEIGHTS, NetworkVariant, read_spec
from crosscam.networks.weights import load_network, save_weights
from crosscam.training.checkpoint import Checkpoint
from crosscam.training.data import UNKNOWN_VIEW, TrainingSet
from crosscam.training.forward import run_network_in_batches
from crosscam.training.initialise import create_initial_network, load_pose_network
from crosscam.training.loop import run_stages
from crosscam.training.objectives.base import Objective
from crosscam.training.objectives.distillation import DistillationObjective
from crosscam.training.objectives.identity import IdentityObjective
from crosscam.training.objectives.pose import PoseObjective
from crosscam.training.pool import Pool, build_pool
from crosscam.training.progress import ProgressCallback
from crosscam.training.recipe import Recipe
from crosscam.training.synthesis import IdentitySynthesiser


def train_pose(
    recipe: Recipe, data: TrainingSet, joints: Tensor, output_directory: Path, report_progress: ProgressCallback
) -> Path:
    torch.manual_seed(recipe.seed)
    objective = PoseObjective(PoseNetwork(), data.crops, joints, recipe.batch_size)
    checkpoint = Checkpoint(output_directory / "pose.checkpoint", recipe, data)
    run_stages(objective, recipe, data.crops.device, checkpoint, report_progress)
    weights_path = output_directory / "pose.safetensors"
    save_weights(nn.ModuleDict({"pose": objective.pose}), weights_path)
    return weights_path


def train_embedder(
    recipe: Recipe, data: TrainingSet, output_directory: Path, report_progress: ProgressCallback
) -> Path:
    """Train the recipe's teachers and then its network, on all of `data`: remove the held-out identities first."""
    torch.manual_seed(recipe.seed)
    network, device = create_initial_network(recipe), data.crops.device
    synthesiser = IdentitySynthesiser(load_pose_network(recipe), device)
    if network.spec.views and (data.views == UNKNOWN_VIEW).all():
        view_logits = run_network_in_batches(load_network(SHIPPED_WEIGHTS).to(device), data.crops)[1]
        data = dataclasses.replace(data, views=view_logits.argmax(1))
    teacher_paths = _train_teachers(recipe, data, output_directory, report_progress)

    def create_pool() -> Pool:
        teachers = [load_network(path).to(device) for path in teacher_paths]
        return build_pool(recipe, data, teachers, synthesiser, network.embedding_size, report_progress)

    torch.manual_seed(recipe.seed)  # the generator's state must not depend on whether the teachers had steps left
    objective: Objective = (
        DistillationObjective(network, recipe, device, create_pool)
        if teacher_paths
        else IdentityObjective(network, recipe, data, synthesiser)
    )
    run_stages(
        objective, recipe, device, Checkpoint(output_directory / "pse.checkpoint", recipe, data), report_progress
    )
    weights_path = output_directory / "pse.safetensors"
    save_weights(network, weights_path)
    return weights_path


def train_variant(
    recipe: Recipe,
    variant: NetworkVariant,
    data: TrainingSet,
    output_directory: Path,
    report_progress: ProgressCallback,
) -> Path:
    """Train `variant` of the recipe's network, in the subdirectory <variant>/seed-<seed> of `output_directory`."""
    network = recipe.network.model_copy(update={"pose": variant.has_pose, "views": variant.has_views})
    run_directory = output_directory / variant / f"seed-{recipe.seed}"
    return train_embedder(recipe.model_copy(update={"network": network}), data, run_directory, report_progress)


def _train_teachers(
    recipe: Recipe, data: TrainingSet, output_directory: Path, report_progress: ProgressCallback
) -> list[Path]:
    """Return the weights file of each teacher. Those given as files are checked before any other is trained."""
    for teacher in recipe.all_teachers.values():
        if isinstance(teacher, Path):
            read_spec(teacher)
    return [
        teacher
        if isinstance(teacher, Path)
        else train_embedder(teacher, data, output_directory / name, report_progress)
        for name, teacher in recipe.all_teachers.items()
    ]


def score_held_out(weights_path: Path, data: TrainingSet) -> dict[str, float]:
    """Score each held-out crop as a query against all the others."""
    embeddings = run_network_in_batches(load_network(weights_path).to(data.crops.device), data.crops)[0]
    features, identities, cameras = (column.cpu().numpy() for column in (embeddings, data.identities, data.cameras))
    return score_retrieval(features, identities, cameras, features, identities, cameras).figures()
