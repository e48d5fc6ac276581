"""The training loop, which runs a recipe's stages and writes the checkpoints from which a run resumes exactly."""

import math
import time

import torch
from torch import Tensor

from crosscam.errors import CrosscamError
from crosscam.training.checkpoint import Checkpoint
from crosscam.training.cuda_graph import GraphedStep
from crosscam.training.objectives.base import Objective
from crosscam.training.optimiser import Optimiser
from crosscam.training.progress import Progress, ProgressCallback
from crosscam.training.recipe import Recipe, Stage

_CHECKPOINT_SECONDS = 60
_FINAL_AUGMENTATION_START = 0.85


def compute_learning_rate(stage: Stage, step: int) -> float:
    """Return the learning rate at `step`: a linear warm-up, a plateau, and a linear decay to zero."""
    warmup = (step + 1) / (stage.warmup_steps or min(100, 0.1 * stage.steps))
    return stage.learning_rate * min(warmup, 1, (1 - step / stage.steps) / stage.decay_share)


def get_augmentation_strength(stage: Stage, step: int) -> float:
    if stage.final_augmentation is not None and step >= _FINAL_AUGMENTATION_START * stage.steps:
        return stage.final_augmentation
    return stage.augmentation


def run_stages(
    objective: Objective,
    recipe: Recipe,
    device: torch.device,
    checkpoint: Checkpoint,
    report_progress: ProgressCallback,
) -> None:
    objective.to(device=device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimiser, augmentation_strength = Optimiser(objective, recipe), torch.zeros((), device=device)

    def run_step() -> Tensor:
        loss = objective(augmentation_strength)
        if loss.requires_grad:  # a stage may name only parts that this network lacks
            loss.backward()
            optimiser.apply_gradients()
        return loss.detach()

    schedule = [(stage, step) for stage in recipe.stages for step in range(stage.steps)]
    resumed_steps = checkpoint.restore_state(objective, optimiser)
    saved_at = time.monotonic()
    for index, (stage, step) in enumerate(schedule[resumed_steps:], resumed_steps):
        if step == 0 or index == resumed_steps:
            objective.begin_stage(stage)
            step_function = GraphedStep(run_step) if device.type == "cuda" and recipe.cuda_graph else run_step
        torch.manual_seed(recipe.seed * 1_000_003 + index)  # each step has its own seed, so none is stored
        optimiser.set_learning_rate(compute_learning_rate(stage, step))
        augmentation_strength.fill_(get_augmentation_strength(stage, step))
        loss = step_function().item()
        if not math.isfinite(loss):
            raise CrosscamError(f"training diverged at step {index + 1}: lower learning_rate ({stage.learning_rate:g})")
        if step + 1 == stage.steps or time.monotonic() - saved_at > _CHECKPOINT_SECONDS:
            checkpoint.save_state(index + 1, objective, optimiser)
            saved_at = time.monotonic()
        report_progress(Progress(str(checkpoint.path.parent), index + 1, len(schedule), loss))
