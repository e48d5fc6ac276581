"""`crosscam train appearance`."""

import time
from pathlib import Path
from typing import Annotated

import typer

from crosscam_workers.cli.model_options import (
    EmbedderOption,
    QuantiseOption,
    SeedOption,
    check_output_file,
    load_embedder_from_options,
    show_stage_progress,
)
from crosscam_workers.cli.output import DeviceChoice, DeviceOption, JsonOption, print_report


def train_appearance_model(
    data: Annotated[
        list[Path],
        typer.Argument(
            help="Directories or archives of people whom the embedder was not trained on: Market-1501, of whose test "
            "split half is used, PRID, or images named like 00001_c1_0.jpg."
        ),
    ],
    output_path: Annotated[Path, typer.Option("--out", help="The .json file to write.")] = Path("appearance.json"),
    embedder_path: EmbedderOption = None,
    patch_model_path: Annotated[
        Path | None, typer.Option("--patch-model", help="The embedder's patch model, from `crosscam train dpml`.")
    ] = None,
    seed: SeedOption = 0,
    device: DeviceOption = DeviceChoice.auto,
    quantise: QuantiseOption = True,
    as_json: JsonOption = False,
) -> None:
    """Fit the model that turns an embedder's similarities into probabilities, for links, search and watches."""
    from crosscam.config.site import EmbedderSettings
    from crosscam.embedding.observation_builder import load_patch_model
    from crosscam.evaluation.appearance_fit import fit_on_datasets, read_fitting_people

    start_time = time.perf_counter()
    check_output_file(output_path, "appearance.json")
    datasets = list(map(read_fitting_people, data))
    output_path.parent.mkdir(parents=True, exist_ok=True)
    embedder = load_embedder_from_options(embedder_path, device, quantise)
    patch_model = load_patch_model(EmbedderSettings(model=embedder_path, patch_model=patch_model_path), embedder)
    with show_stage_progress() as report_progress:
        fit_on_datasets(datasets, embedder, patch_model, seed, report_progress).save(output_path)
    seconds = round(time.perf_counter() - start_time, 1)
    print_report({"model": str(output_path), "embedder": embedder.tag, "seconds": seconds}, as_json)
