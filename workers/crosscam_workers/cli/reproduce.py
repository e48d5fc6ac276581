"""`crosscam reproduce`."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from crosscam.errors import CrosscamError
from crosscam.evaluation.choices import DEFAULT_SPLIT_COUNT, BoxSource, Dataset, TableName
from crosscam_workers.cli.model_options import (
    EmbedderOption,
    OptionRule,
    QuantiseOption,
    SeedOption,
    ViewsOption,
    check_option_rules,
    load_embedder_from_options,
    show_stage_progress,
)
from crosscam_workers.cli.output import (
    DeviceChoice,
    DeviceOption,
    JsonOption,
    print_report,
    print_table,
    stdout_console,
)
from crosscam_workers.cli.train import explain_out_of_memory, load_training_inputs, show_training_progress

if TYPE_CHECKING:
    from crosscam.evaluation.extraction import FeatureExtractor
    from crosscam.evaluation.paper_tables import PaperTable
    from crosscam.evaluation.reproduction import RunResult, TableRow

_TRAINING_PANEL, _DATASET_PANEL = "Training the paper's networks", "Data sets"
_PATCH_TABLES = (TableName.dpml_1, TableName.dpml_2, TableName.dpml_3)
_RERANKING_TABLES = (TableName.pse_2, TableName.pse_3)
_FEATURE_FILE_SUFFIX = ".npz"


@dataclass(frozen=True)
class _TrainingOptions:
    recipe_path: Path
    data_path: Path
    views_path: Path | None
    output_directory: Path
    seed_count: int


@dataclass(frozen=True)
class _NetworkOptions:
    """The networks of a PSE table: trained by `training`, or else the one at `embedder_path`."""

    training: _TrainingOptions | None
    embedder_path: Path | None
    device: DeviceChoice
    quantise: bool


def reproduce_table(
    table: Annotated[TableName, typer.Argument(help="The paper, and the number of its table.")],
    path: Annotated[
        Path,
        typer.Argument(
            help="The data set: Market-1501 for pse-1 to pse-4, PRW for pse-5, VIPeR for dpml-1, i-LIDS for dpml-2, "
            "CUHK01 for dpml-3. pse-2 and pse-3 also take an .npz file of features."
        ),
    ],
    cuhk03_path: Annotated[
        Path | None, typer.Option("--cuhk03", help="pse-2: add the rows of CUHK03.", rich_help_panel=_DATASET_PANEL)
    ] = None,
    mars_path: Annotated[
        Path | None, typer.Option("--mars", help="pse-2, pse-3: add the rows of MARS.", rich_help_panel=_DATASET_PANEL)
    ] = None,
    distractors_path: Annotated[
        Path | None, typer.Option("--distractors", help="pse-4: the distractor images.", rich_help_panel=_DATASET_PANEL)
    ] = None,
    split_count: Annotated[
        int | None,
        typer.Option(
            "--splits",
            min=1,
            help="dpml tables: number of random splits.",
            show_default=str(DEFAULT_SPLIT_COUNT),
            rich_help_panel=_DATASET_PANEL,
        ),
    ] = None,
    recipe_path: Annotated[
        Path | None,
        typer.Option(
            "--recipe", help="Train each network of the table by this recipe.", rich_help_panel=_TRAINING_PANEL
        ),
    ] = None,
    output_directory: Annotated[
        Path | None,
        typer.Option(
            "--out", help="Directory for the weights. Complete runs in it are reused.", rich_help_panel=_TRAINING_PANEL
        ),
    ] = None,
    training_data_path: Annotated[
        Path | None,
        typer.Option(
            "--train-data", help="The data set to train on.", show_default="PATH", rich_help_panel=_TRAINING_PANEL
        ),
    ] = None,
    seed_count: Annotated[
        int | None,
        typer.Option(
            "--seeds", min=1, help="Training runs of each network.", show_default="1", rich_help_panel=_TRAINING_PANEL
        ),
    ] = None,
    views_path: ViewsOption = None,
    embedder_path: EmbedderOption = None,
    seed: SeedOption = 0,
    device: DeviceOption = DeviceChoice.auto,
    quantise: QuantiseOption = True,
    as_json: JsonOption = False,
) -> None:
    """Reproduce a table of the PSE or DPML paper: the mean, the standard deviation and the published value."""
    start_time = time.perf_counter()
    is_patch_table = table in _PATCH_TABLES
    is_feature_file = [item.suffix == _FEATURE_FILE_SUFFIX for item in (path, cuhk03_path, mars_path) if item]
    has_training_options = output_directory or training_data_path or seed_count or views_path
    trains_networks = not is_patch_table and table is not TableName.pse_2
    rules = [
        OptionRule("--cuhk03", cuhk03_path, table is TableName.pse_2, "pse-2"),
        OptionRule("--mars", mars_path, table in _RERANKING_TABLES, "pse-2 or pse-3"),
        OptionRule("--distractors", distractors_path, table is TableName.pse_4, "pse-4"),
        OptionRule("--splits", split_count, is_patch_table, "dpml-1, dpml-2 or dpml-3"),
        OptionRule(
            "an .npz file",
            any(is_feature_file),
            table in _RERANKING_TABLES and not recipe_path,
            "pse-2 or pse-3, and no --recipe",
        ),
        OptionRule(
            "--embedder",
            embedder_path,
            not (is_patch_table or recipe_path or all(is_feature_file)),
            "a pse table, a data set of images, and no --recipe",
        ),
        OptionRule("--recipe", recipe_path, trains_networks, "pse-1, pse-3, pse-4 or pse-5"),
        OptionRule("--recipe", recipe_path, output_directory, "--out"),
        OptionRule("each of --out, --train-data, --seeds and --views", has_training_options, recipe_path, "--recipe"),
        OptionRule("pse-1", table is TableName.pse_1, recipe_path, "--recipe, such as configs/train/resnet50.yaml"),
        OptionRule("pse-4", table is TableName.pse_4, distractors_path, "--distractors"),
        OptionRule("pse-5 with --recipe", table is TableName.pse_5 and recipe_path, training_data_path, "--train-data"),
    ]
    check_option_rules(rules)

    from crosscam.evaluation.paper_tables import get_paper_table
    from crosscam.evaluation.reproduction import summarise_runs

    training, architecture = None, None
    if recipe_path and output_directory:
        architecture = _read_architecture(recipe_path)
        training = _TrainingOptions(
            recipe_path, training_data_path or path, views_path, output_directory, seed_count or 1
        )
    paper_table = get_paper_table(table, architecture)
    networks = _NetworkOptions(training, embedder_path, device, quantise)
    if is_patch_table:
        results = _run_patch_table(paper_table, path, split_count or DEFAULT_SPLIT_COUNT, seed)
    elif distractors_path:
        results = _run_distractor_table(paper_table, path, distractors_path, seed, networks)
    elif table is TableName.pse_5:
        results = _run_search_table(paper_table, path, networks)
    else:
        paths = {Dataset.market1501: path, Dataset.cuhk03: cuhk03_path, Dataset.mars: mars_path}
        results = _run_retrieval_table(paper_table, {name: item for name, item in paths.items() if item}, networks)
    rows = summarise_runs(paper_table, results)
    if as_json:
        report = {"table": table, "title": paper_table.title, "rows": [row.to_dict() for row in rows]}
        print_report(report | {"seconds": round(time.perf_counter() - start_time, 1)}, as_json)
    else:
        _print_rows(paper_table, rows)


def _run_patch_table(table: "PaperTable", path: Path, split_count: int, seed: int) -> "Iterator[RunResult]":
    from crosscam.datasets.reid_dataset import ReidDataset
    from crosscam.evaluation.benchmarks import read_benchmark
    from crosscam.evaluation.reproduction import compare_patch_methods

    (name,) = table.datasets
    dataset = read_benchmark(name, path, None, BoxSource.detected)
    assert isinstance(dataset, ReidDataset)
    with show_stage_progress() as report_progress:
        yield from compare_patch_methods(name, dataset, split_count, seed, report_progress)


def _run_retrieval_table(
    table: "PaperTable", paths: Mapping[Dataset, Path], networks: _NetworkOptions
) -> "Iterator[RunResult]":
    from crosscam.datasets.reid_dataset import FixedSplit
    from crosscam.evaluation.benchmarks import read_benchmark
    from crosscam.evaluation.feature_file import read_feature_file
    from crosscam.evaluation.reproduction import LabelledFeatures, compare_rerankings, extract_labelled_features
    from crosscam.networks.spec import NetworkVariant

    stored_features, splits = {}, {}
    for name, path in paths.items():  # all inputs are validated before the first long computation
        if path.suffix == _FEATURE_FILE_SUFFIX:
            file = read_feature_file(path)
            stored_features[name] = LabelledFeatures(file.features, *file.require_labels())
        else:
            split = read_benchmark(name, path, None, BoxSource.detected)
            assert isinstance(split, FixedSplit)
            splits[name] = split
    for name, features in stored_features.items():
        with show_stage_progress() as report_progress:
            yield from compare_rerankings(table.list_keys(name, NetworkVariant.pse), features, report_progress)
    for variant, extractor in _iterate_extractors(table, networks) if splits else ():
        for name, split in splits.items():
            with show_stage_progress() as report_progress:
                features = extract_labelled_features(split, extractor, report_progress)
                yield from compare_rerankings(table.list_keys(name, variant), features, report_progress)


def _run_distractor_table(
    table: "PaperTable", path: Path, distractors_path: Path, seed: int, networks: _NetworkOptions
) -> "Iterator[RunResult]":
    from crosscam.common.dataset_files import DatasetFiles
    from crosscam.datasets.market import read_market
    from crosscam.evaluation.reproduction import compare_gallery_sizes, read_distractor_increments

    split = read_market(DatasetFiles(path, open_archives=True))
    increments = read_distractor_increments(DatasetFiles(distractors_path, open_archives=True), seed)
    for variant, extractor in _iterate_extractors(table, networks):
        with show_stage_progress() as report_progress:
            yield from compare_gallery_sizes(variant, split, increments, extractor, report_progress)


def _run_search_table(table: "PaperTable", path: Path, networks: _NetworkOptions) -> "Iterator[RunResult]":
    from crosscam.common.dataset_files import DatasetFiles
    from crosscam.datasets.prw import read_prw
    from crosscam.evaluation.person_search import load_prw_detector, run_prw
    from crosscam.evaluation.reproduction import RunResult
    from crosscam.inference.device import choose_device
    from crosscam.reranking.choices import Reranking

    dataset = read_prw(DatasetFiles(path, open_archives=True))
    detector = load_prw_detector(None, choose_device(networks.device), networks.quantise)
    for variant, extractor in _iterate_extractors(table, networks):
        with show_stage_progress() as report_progress:
            results = run_prw(dataset, detector, extractor, Reranking.none, report_progress)
        yield from (RunResult(key, results[key.setting].scores) for key in table.list_keys(Dataset.prw, variant))


def _read_architecture(recipe_path: Path) -> str:
    from crosscam.config.yaml_file import read_settings
    from crosscam.training.recipe import Recipe

    recipe = read_settings(recipe_path, Recipe)
    if not recipe.network.supports_pose_and_views:
        raise CrosscamError(
            f"{recipe_path}: network.architecture must be compact, resnet50 or inception_v4 to compare pose and "
            f"views, got {recipe.network.architecture}"
        )
    return recipe.network.architecture


def _iterate_extractors(table: "PaperTable", networks: _NetworkOptions) -> "Iterator[tuple[str, FeatureExtractor]]":
    """Yield the name of each network variant with its extractor, once for each training seed."""
    from crosscam.evaluation.extraction import FeatureExtractor
    from crosscam.networks.spec import NetworkVariant

    weights: Sequence[tuple[str, Path | None]] = [(NetworkVariant.pse, networks.embedder_path)]
    if networks.training:
        weights = _train_networks(table, networks.training, networks.device)
    for variant, weights_path in weights:
        embedder = load_embedder_from_options(weights_path, networks.device, networks.quantise)
        yield variant, FeatureExtractor.from_embedder(embedder, with_patches=False)


def _train_networks(table: "PaperTable", options: _TrainingOptions, device: DeviceChoice) -> list[tuple[str, Path]]:
    from crosscam.training.train import train_variant

    with explain_out_of_memory():
        recipe, data = load_training_inputs(options.data_path, options.recipe_path, options.views_path, device)
        training_set, _ = data.split_held_out(recipe.held_out)
        recipes = [recipe.model_copy(update={"seed": recipe.seed + index}) for index in range(options.seed_count)]
        with show_training_progress() as report_progress:
            return [
                (variant, train_variant(recipe, variant, training_set, options.output_directory, report_progress))
                for variant in table.network_variants
                for recipe in recipes
            ]


def _print_rows(table: "PaperTable", rows: "Sequence[TableRow]") -> None:
    def format_cell(row: "TableRow", metric: str) -> str:
        deviation = f" ± {row.standard_deviation[metric]:.1f}" if row.standard_deviation else ""
        published = f" ({row.published[metric]:.1f})" if metric in row.published else ""
        return f"{row.mean[metric]:.1f}{deviation}{published}"

    label_count = 3 if any(row.key.setting for row in rows) else 2
    stdout_console.print(table.title)
    print_table(
        (*("dataset", "method", "setting")[:label_count], *table.metrics),
        [(*row.key[:label_count], *(format_cell(row, metric) for metric in table.metrics)) for row in rows],
    )
    run_count = rows[0].run_count
    summary = f"Mean ± standard deviation of {run_count} runs" if run_count > 1 else "One run"
    stdout_console.print(f"{summary}, in percent. The published value is in brackets.")
