"""`crosscam train pose` and `crosscam train pse`."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from crosscam.errors import CrosscamError
from crosscam_workers.cli.model_options import ViewsOption
from crosscam_workers.cli.output import (
    DeviceChoice,
    DeviceOption,
    JsonOption,
    create_progress_bar,
    print_report,
    stderr_console,
)

if TYPE_CHECKING:
    from crosscam.training.data import TrainingSet
    from crosscam.training.progress import Progress, ProgressCallback
    from crosscam.training.recipe import Recipe

DataArgument = Annotated[
    Path,
    typer.Argument(
        help="A directory or archive: Market-1501, a directory of crops for each person, or crops named like "
        "00001_c1_0.jpg. If the recipe has `datasets`, the directory that holds them."
    ),
]
RecipeOption = Annotated[Path, typer.Option("--recipe", help="A recipe, such as those in configs/train.")]
OutputOption = Annotated[
    Path, typer.Option("--out", help="Directory for the weights and a checkpoint. Give it again to resume.")
]
_LOG_INTERVAL = 50


def train_pose_network(
    data: DataArgument,
    recipe_path: RecipeOption,
    joints_path: Annotated[
        Path, typer.Option("--joints", help="An .npz file of joint positions; see docs/training.md.")
    ],
    output_directory: OutputOption,
    device: DeviceOption = DeviceChoice.auto,
    as_json: JsonOption = False,
) -> None:
    """Train the network that predicts the 14 joint maps."""
    from crosscam.training.annotations import read_joints
    from crosscam.training.train import train_pose

    start_time = time.perf_counter()
    with explain_out_of_memory():
        recipe, dataset = load_training_inputs(data, recipe_path, None, device)
        with show_training_progress() as report_progress:
            weights_path = train_pose(
                recipe, dataset, read_joints(joints_path, len(dataset.crops)), output_directory, report_progress
            )
    print_report({"weights": str(weights_path), "seconds": round(time.perf_counter() - start_time, 1)}, as_json)


def train_pse_network(
    data: DataArgument,
    recipe_path: RecipeOption,
    output_directory: OutputOption,
    views_path: ViewsOption = None,
    device: DeviceOption = DeviceChoice.auto,
    as_json: JsonOption = False,
) -> None:
    """Train an embedder. Use the result with `embedder: {model: OUT/pse.safetensors}` in the site file."""
    from crosscam.training.train import score_held_out, train_embedder

    start_time = time.perf_counter()
    with explain_out_of_memory():
        recipe, dataset = load_training_inputs(data, recipe_path, views_path, device)
        training_set, held_out_set = dataset.split_held_out(recipe.held_out)
        with show_training_progress() as report_progress:
            weights_path = train_embedder(recipe, training_set, output_directory, report_progress)
        scores = score_held_out(weights_path, held_out_set) if recipe.held_out else {}
    print_report(
        {"weights": str(weights_path), **scores, "seconds": round(time.perf_counter() - start_time, 1)}, as_json
    )


def load_training_inputs(
    data_path: Path, recipe_path: Path, views_path: Path | None, device_choice: DeviceChoice
) -> "tuple[Recipe, TrainingSet]":
    import torch

    from crosscam.config.yaml_file import read_settings
    from crosscam.inference.device import choose_device
    from crosscam.training.data import load_training_set
    from crosscam.training.recipe import Recipe

    recipe = read_settings(recipe_path, Recipe)
    device = choose_device(device_choice)
    stderr_console.print(f"Device: {device}")
    torch.backends.cudnn.benchmark = True
    torch.backends.cuda.matmul.allow_tf32 = True
    return recipe, load_training_set(data_path, recipe.datasets, views_path, torch.device(device.kind))


@contextmanager
def explain_out_of_memory() -> Iterator[None]:
    import torch

    try:
        yield
    except torch.OutOfMemoryError:
        raise CrosscamError(
            "the GPU ran out of memory: lower batch_size or pool.memory_fraction in the recipe, "
            "or stop other programs on the GPU"
        ) from None


@contextmanager
def show_training_progress() -> "Iterator[ProgressCallback]":
    """Show a progress bar on a terminal, and otherwise print a line every `_LOG_INTERVAL` steps."""
    with create_progress_bar() as bar:
        bar_task, current_task = bar.add_task("Training"), None

        def show_update(progress: "Progress") -> None:
            nonlocal current_task
            if progress.task != current_task:
                current_task = progress.task
                bar.reset(bar_task)
                action = "Caching the teachers' embeddings" if progress.loss is None else f"Training {progress.task}"
                stderr_console.print(action, markup=False)
            position = f"{progress.completed} of {progress.total}"
            line = f"Batch {position}" if progress.loss is None else f"Step {position}, loss {progress.loss:.2f}"
            bar.update(bar_task, completed=progress.completed, total=progress.total, description=line)
            if bar.disable and (progress.completed % _LOG_INTERVAL == 0 or progress.completed == progress.total):
                stderr_console.print(line)

        yield show_update
