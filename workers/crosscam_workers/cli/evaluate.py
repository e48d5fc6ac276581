"""`crosscam eval`."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from crosscam.evaluation.choices import DEFAULT_SPLIT_COUNT, RANDOM_SPLIT_DATASETS, BoxSource, Dataset, PatchSource
from crosscam.reranking.choices import Method, Reranking
from crosscam_workers.cli.model_options import (
    DimensionsOption,
    EmbedderOption,
    MetricsOption,
    OptionRule,
    QuantiseOption,
    SeedOption,
    check_option_rules,
    load_embedder_from_options,
    show_stage_progress,
)
from crosscam_workers.cli.output import DeviceChoice, DeviceOption, JsonOption, print_report, print_table

if TYPE_CHECKING:
    from crosscam.reranking.dpml.model import PatchModel

_PATCH_PANEL, _DATASET_PANEL = "Patch methods", "Data sets"


def evaluate_dataset(
    dataset: Annotated[Dataset, typer.Argument(help="The benchmark.")],
    path: Annotated[Path, typer.Argument(help="Its directory, or its archive as distributed. For site, ground truth.")],
    result: Annotated[Path | None, typer.Argument(help="For site: the directory that `run --export` wrote.")] = None,
    method: Annotated[
        Method | None,
        typer.Option(
            "--method",
            help="pse is the embedder alone; the others are fitted on the training split.",
            show_default="pse",
        ),
    ] = None,
    reranking: Annotated[Reranking, typer.Option("--rerank", help="Re-rank the embedder's ranking.")] = Reranking.none,
    embedder_path: EmbedderOption = None,
    device: DeviceOption = DeviceChoice.auto,
    quantise: QuantiseOption = True,
    patch_source: Annotated[
        PatchSource | None,
        typer.Option(
            "--patches",
            help="The paper's features, or the embedder's feature map fused with its embedding.",
            show_default="colour-sift",
            rich_help_panel=_PATCH_PANEL,
        ),
    ] = None,
    patch_model_path: Annotated[
        Path | None,
        typer.Option(
            "--patch-model",
            help="Use this file from `train dpml`, or 'shipped', instead of fitting.",
            rich_help_panel=_PATCH_PANEL,
        ),
    ] = None,
    dimension_count: DimensionsOption = None,
    metric_count: MetricsOption = None,
    split_count: Annotated[
        int | None,
        typer.Option(
            "--splits",
            min=1,
            help="viper, ilids, cuhk01: number of random splits.",
            show_default=str(DEFAULT_SPLIT_COUNT),
            rich_help_panel=_DATASET_PANEL,
        ),
    ] = None,
    distractors_path: Annotated[
        Path | None,
        typer.Option("--distractors", help="market1501: images to add to the gallery.", rich_help_panel=_DATASET_PANEL),
    ] = None,
    distractor_count: Annotated[
        int | None,
        typer.Option(
            "--distractor-count",
            min=1,
            help="Add a random sample of this size.",
            show_default="all",
            rich_help_panel=_DATASET_PANEL,
        ),
    ] = None,
    max_frame_count: Annotated[
        int | None,
        typer.Option(
            "--frames",
            min=1,
            help="mars: frames averaged in a tracklet.",
            show_default="all",
            rich_help_panel=_DATASET_PANEL,
        ),
    ] = None,
    box_source: Annotated[
        BoxSource | None,
        typer.Option(
            "--boxes", help="cuhk03: the set of boxes.", show_default="detected", rich_help_panel=_DATASET_PANEL
        ),
    ] = None,
    detector_model: Annotated[
        str | None,
        typer.Option(
            "--detector", help="prw: the detector.", show_default="yolo26n.pt", rich_help_panel=_DATASET_PANEL
        ),
    ] = None,
    seed: SeedOption = 0,
    plot_path: Annotated[
        Path | None, typer.Option("--plot", help="Draw the CMC curve to a .png, .svg or .pdf file.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Score an embedder or a patch model on a re-identification benchmark, or a run against a site's ground truth."""
    start_time = time.perf_counter()
    method = method or (Method.dpml if patch_model_path else Method.pse)
    is_pse, is_site, is_reranked = method is Method.pse, dataset is Dataset.site, reranking is not Reranking.none
    is_fitted = not is_pse and patch_model_path is None
    model = _load_patch_model(patch_model_path) if patch_model_path else None
    uses_embedder = is_pse or (
        model.extractor != PatchSource.colour_sift if model else patch_source is PatchSource.embedder
    )
    has_model_options = any((is_fitted, model, embedder_path, plot_path, is_reranked))
    fitted_methods = "--method kissme, pml or dpml, and no --patch-model"
    rules = [
        OptionRule("site", is_site, result, "two directories: the ground truth and the result"),
        OptionRule("a second directory", result, is_site, "site"),
        OptionRule("each option but --json", has_model_options, not is_site, "a data set of crops"),
        OptionRule("prw", dataset is Dataset.prw, is_pse, "--method pse"),
        OptionRule("--detector", detector_model, dataset is Dataset.prw, "prw"),
        OptionRule("--rerank", is_reranked, is_pse, "--method pse"),
        OptionRule("--embedder", embedder_path, uses_embedder, "--method pse, or patches from the embedder"),
        OptionRule("--patch-model", patch_model_path, method is Method.dpml, "--method dpml"),
        OptionRule("--patches", patch_source, is_fitted, fitted_methods),
        OptionRule("--dimensions", dimension_count, is_fitted, fitted_methods),
        OptionRule(
            "--metrics",
            metric_count,
            is_fitted and method is not Method.kissme,
            "--method pml or dpml, and no --patch-model",
        ),
        OptionRule("--splits", split_count, dataset in RANDOM_SPLIT_DATASETS, "viper, ilids or cuhk01"),
        OptionRule("--distractors", distractors_path, dataset is Dataset.market1501, "market1501"),
        OptionRule("--distractor-count", distractor_count, distractors_path, "--distractors"),
        OptionRule("--frames", max_frame_count, dataset is Dataset.mars, "mars"),
        OptionRule("--boxes", box_source, dataset is Dataset.cuhk03, "cuhk03"),
    ]
    check_option_rules(rules)
    if result:
        _print_site_scores(path, result, as_json)
        return

    from crosscam.common.dataset_files import DatasetFiles
    from crosscam.datasets.market import read_distractors
    from crosscam.datasets.prw import PrwDataset
    from crosscam.datasets.reid_dataset import FixedSplit
    from crosscam.evaluation.benchmarks import get_crop_size, get_patch_settings, read_benchmark
    from crosscam.evaluation.extraction import FeatureExtractor
    from crosscam.evaluation.person_search import PRIMARY_GALLERY, load_prw_detector, run_prw
    from crosscam.evaluation.protocols import Experiment, run_fixed_split, run_random_splits
    from crosscam.evaluation.retrieval import average_scores, compute_standard_deviations
    from crosscam.inference.device import choose_device

    if plot_path:
        from crosscam.evaluation.plot import check_plot_path, plot_cmc

        check_plot_path(plot_path)
    benchmark = read_benchmark(dataset, path, max_frame_count, box_source or BoxSource.detected)
    distractors = None
    if distractors_path:
        distractors = read_distractors(DatasetFiles(distractors_path, open_archives=True), distractor_count, seed)
    if uses_embedder:
        embedder = load_embedder_from_options(embedder_path, device, quantise)
        extractor = FeatureExtractor.from_embedder(embedder, with_patches=not is_pse)
    else:
        extractor = FeatureExtractor.from_colour_sift(get_crop_size(dataset))
    patches = get_patch_settings(dataset, method, dimension_count, metric_count) if is_fitted else model
    experiment = Experiment(extractor, patches, reranking, seed)
    details: dict[str, object] = {}
    with show_stage_progress() as report_progress:
        if isinstance(benchmark, PrwDataset):
            detector = load_prw_detector(detector_model, choose_device(device), quantise)
            results = run_prw(benchmark, detector, extractor, reranking, report_progress)
            scores, sizes = results[PRIMARY_GALLERY].scores, {"frames": benchmark.test_frame_count}
            details = {name: search_result.to_dict() for name, search_result in results.items()}
        elif isinstance(benchmark, FixedSplit):
            scores = run_fixed_split(experiment, benchmark, report_progress, distractors)
            sizes = {"gallery": len(benchmark.gallery.names) + (len(distractors.names) if distractors else 0)}
        else:
            runs = run_random_splits(experiment, benchmark, split_count or DEFAULT_SPLIT_COUNT, report_progress)
            scores, sizes = average_scores(runs), {"splits": len(runs)}
            details = {"std": compute_standard_deviations(runs)}
    if plot_path:
        plot_cmc(scores, f"{dataset}: {method}" + (f" + {reranking}" if is_reranked else ""), plot_path)
    settings = {"dataset": dataset, "method": method, "features": extractor.tag, "rerank": reranking}
    report = {**settings, "queries": scores.query_count, **sizes, **scores.figures(), **details}
    print_report(report | {"seconds": round(time.perf_counter() - start_time, 1)}, as_json)


def _print_site_scores(truth_directory: Path, result_directory: Path, as_json: bool) -> None:
    from crosscam.evaluation.site import TrackingScores, score_directories

    scores = score_directories(truth_directory, result_directory)
    if as_json:
        print_report(scores, as_json)
        return
    print_report({key: value for key, value in scores.items() if key != "cameras"}, as_json)
    rows = [(camera, *camera_scores.values()) for camera, camera_scores in scores["cameras"].items()]
    print_table(("camera", *TrackingScores.__annotations__), rows)


def _load_patch_model(path: Path) -> "PatchModel":
    from crosscam.reranking.dpml.model import SHIPPED_PATCH_MODEL, PatchModel

    return PatchModel.load(SHIPPED_PATCH_MODEL if path == Path("shipped") else path)
