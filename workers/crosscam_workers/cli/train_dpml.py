"""`crosscam train dpml`."""

import time
from pathlib import Path
from typing import Annotated

import typer

from crosscam.errors import CrosscamError
from crosscam.evaluation.choices import PatchSource
from crosscam_workers.cli.model_options import (
    DimensionsOption,
    EmbedderOption,
    MetricsOption,
    QuantiseOption,
    SeedOption,
    check_output_file,
    load_embedder_from_options,
    show_stage_progress,
)
from crosscam_workers.cli.output import DeviceChoice, DeviceOption, JsonOption, print_report


def train_patch_model(
    data: Annotated[
        Path, typer.Argument(help="A directory or archive: Market-1501, or a directory of crops for each person.")
    ],
    output_path: Annotated[Path, typer.Option("--out", help="The .safetensors file to write.")] = Path(
        "dpml.safetensors"
    ),
    patch_source: Annotated[
        PatchSource, typer.Option("--patches", help="The features that patches are computed from.")
    ] = PatchSource.embedder,
    embedder_path: EmbedderOption = None,
    fit_patch_weight: Annotated[
        bool,
        typer.Option(
            "--fit-share",
            help="Fit the weight of the patches in the fused distance. Only for people new to the embedder.",
        ),
    ] = False,
    dimension_count: DimensionsOption = None,
    metric_count: MetricsOption = None,
    seed: SeedOption = 0,
    device: DeviceOption = DeviceChoice.auto,
    quantise: QuantiseOption = True,
    as_json: JsonOption = False,
) -> None:
    """Fit the deformable patch model that rescores candidate matches. It is valid for one embedder only."""
    from crosscam.evaluation.extraction import FeatureExtractor
    from crosscam.evaluation.fitting import fit_on_dataset
    from crosscam.reranking.dpml.colour_sift import PAPER_CROP_SIZE
    from crosscam.reranking.dpml.fit import EQUAL_PATCH_WEIGHT, PatchSettings
    from crosscam.training.data import read_dataset

    start_time = time.perf_counter()
    check_output_file(output_path, "dpml.safetensors")
    if patch_source is PatchSource.colour_sift and (embedder_path or fit_patch_weight):
        raise CrosscamError("--embedder and --fit-share need --patches embedder")
    dataset = read_dataset(data)
    output_path.parent.mkdir(parents=True, exist_ok=True)
    if patch_source is PatchSource.embedder:
        embedder = load_embedder_from_options(embedder_path, device, quantise)
        extractor = FeatureExtractor.from_embedder(embedder, with_patches=True)
    else:
        extractor = FeatureExtractor.from_colour_sift(PAPER_CROP_SIZE)
    patch_weight = None if fit_patch_weight else EQUAL_PATCH_WEIGHT
    settings = PatchSettings(dimension_count=dimension_count, metric_count=metric_count, patch_weight=patch_weight)
    with show_stage_progress() as report_progress:
        model = fit_on_dataset(dataset, extractor, settings, seed, report_progress)
    model.save(output_path)
    report = {
        "model": str(output_path),
        "extractor": model.extractor,
        "patches": len(model.weights),
        "dimensions": model.basis.shape[1],
        "metrics": len(model.projections),
        "share": round(model.fusion.patch_weight, 2),
        "seconds": round(time.perf_counter() - start_time, 1),
    }
    print_report(report, as_json)
