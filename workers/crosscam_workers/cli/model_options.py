"""The options and helpers that `crosscam train`, `crosscam eval` and `crosscam reproduce` share."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from crosscam.errors import CrosscamError
from crosscam_workers.cli.output import DeviceChoice, create_progress_bar, stderr_console

if TYPE_CHECKING:
    from crosscam.embedding.embedder import Embedder
    from crosscam.evaluation.extraction import ProgressCallback

EmbedderOption = Annotated[
    Path | None, typer.Option("--embedder", help="A .safetensors or .onnx file.", show_default="the shipped weights")
]
QuantiseOption = Annotated[
    bool, typer.Option("--quantise/--no-quantise", help="On a CPU, run the embedder in INT8 if it is calibrated.")
]
DimensionsOption = Annotated[int | None, typer.Option("--dimensions", min=1, help="Dimensions of a patch after PCA.")]
MetricsOption = Annotated[
    int | None,
    typer.Option("--metrics", min=1, help="Number of metrics for the patch locations.", show_default="one for each"),
]
SeedOption = Annotated[int, typer.Option("--seed", min=0, help="Seed of the random choice of identities and images.")]
ViewsOption = Annotated[
    Path | None, typer.Option("--views", help="CSV of image name and view. By default the shipped network labels them.")
]


class OptionRule(NamedTuple):
    """If `is_given` is truthy, `is_allowed` must be truthy too."""

    option: str
    is_given: object
    is_allowed: object
    requirement: str


def check_option_rules(rules: Iterable[OptionRule]) -> None:
    for rule in rules:
        if rule.is_given and not rule.is_allowed:
            raise CrosscamError(f"{rule.option} needs {rule.requirement}")


def load_embedder_from_options(path: Path | None, device_choice: DeviceChoice, quantise: bool) -> "Embedder":
    from crosscam.config.site import EmbedderSettings
    from crosscam.embedding.embedder import load_embedder
    from crosscam.inference.device import choose_device

    device = choose_device(device_choice)
    stderr_console.print(f"Device: {device}")
    return load_embedder(EmbedderSettings(model=path, quantise=quantise), device)


@contextmanager
def show_stage_progress() -> "Iterator[ProgressCallback]":
    """Show a progress bar on a terminal, and otherwise print a line at each quarter of a stage."""
    with create_progress_bar() as bar:
        task, previous_position = bar.add_task("Starting"), None

        def show_update(stage: str, completed_count: int, total_count: int) -> None:
            nonlocal previous_position
            if previous_position is None or previous_position[0] != stage:
                bar.reset(task)
            bar.update(task, description=stage, completed=completed_count, total=total_count)
            position = stage, 4 * completed_count // total_count
            if bar.disable and position != previous_position:
                stderr_console.print(f"{stage}: {completed_count} of {total_count}")
            previous_position = position

        yield show_update


def check_output_file(path: Path, example_name: str) -> None:
    if path.is_dir():
        raise CrosscamError(f"{path} is a directory; --out names the file to write, such as {path / example_name}")
