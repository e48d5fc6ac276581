"""The experiments behind the papers' tables. Each yields one result for each row and each split or network."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from crosscam.common.arrays import Floats
from crosscam.common.dataset_files import DatasetFiles
from crosscam.datasets.market import read_distractors
from crosscam.datasets.reid_dataset import FixedSplit, ReidDataset
from crosscam.evaluation.benchmarks import get_crop_size, get_patch_settings
from crosscam.evaluation.choices import Dataset
from crosscam.evaluation.extraction import FeatureExtractor, ProgressCallback, extract_features
from crosscam.evaluation.paper_tables import (
    DISTRACTOR_COUNTS,
    PATCH_METHODS,
    PaperTable,
    RowKey,
    format_distractor_setting,
)
from crosscam.evaluation.protocols import Experiment, concatenate_labels, report_ranking_progress, run_random_splits
from crosscam.evaluation.retrieval import (
    Labels,
    RetrievalScores,
    average_scores,
    compute_standard_deviations,
    score_distances,
)
from crosscam.reranking.choices import Reranking
from crosscam.reranking.rerank import iterate_distance_blocks


class RunResult(NamedTuple):
    key: RowKey
    scores: RetrievalScores


@dataclass(frozen=True)
class TableRow:
    """The summary of all runs of one row. Each dictionary maps a metric to a value in percent."""

    key: RowKey
    run_count: int
    mean: dict[str, float]
    standard_deviation: dict[str, float] | None
    """None for a single run."""
    published: dict[str, float]

    def to_dict(self) -> dict[str, object]:
        return {
            "dataset": self.key.dataset,
            "method": self.key.method,
            "setting": self.key.setting or None,
            "runs": self.run_count,
            "mean": self.mean,
            "std": self.standard_deviation,
            "paper": self.published,
        }


class LabelledFeatures(NamedTuple):
    features: Floats
    """The queries' features, followed by the gallery's."""
    query: Labels
    gallery: Labels


def summarise_runs(table: PaperTable, results: Iterable[RunResult]) -> list[TableRow]:
    """Group `results` by row, in the order of the table's data sets and then of each row's first result."""
    runs_by_key = defaultdict(list)
    for key, scores in results:
        runs_by_key[key].append(scores)
    rows = []
    for key, runs in runs_by_key.items():
        values = zip(table.metrics, table.published_scores.get(key, ()), strict=False)
        published = {metric: value for metric, value in values if value is not None}
        mean = average_scores(runs).figures(table.metrics)
        rows.append(TableRow(key, len(runs), mean, compute_standard_deviations(runs, table.metrics), published))
    return sorted(rows, key=lambda row: table.datasets.index(row.key.dataset))


def compare_patch_methods(
    name: Dataset, dataset: ReidDataset, split_count: int, seed: int, report_progress: ProgressCallback
) -> Iterator[RunResult]:
    """Fit and score KISSME, PML and DPML on the same random splits, with the paper's colour and SIFT features."""
    extractor = FeatureExtractor.from_colour_sift(get_crop_size(name))
    for method in PATCH_METHODS:
        experiment = Experiment(extractor, get_patch_settings(name, method, None, None), seed=seed)
        for scores in run_random_splits(experiment, dataset, split_count, report_progress):
            yield RunResult(RowKey(name, method), scores)


def extract_labelled_features(
    split: FixedSplit,
    extractor: FeatureExtractor,
    report_progress: ProgressCallback,
    distractor_sets: Sequence[ReidDataset] = (),
) -> LabelledFeatures:
    galleries = [split.gallery, *distractor_sets]
    features = extract_features([split.query, *galleries], extractor, report_progress).vectors
    return LabelledFeatures(features, concatenate_labels([split.query]), concatenate_labels(galleries))


def compare_rerankings(
    keys: Iterable[RowKey], labelled: LabelledFeatures, report_progress: ProgressCallback
) -> Iterator[RunResult]:
    """Score `labelled` with the re-ranking method that each key's `setting` names, or none if it is empty."""
    for key in keys:
        yield RunResult(key, _score_features(labelled, Reranking(key.setting or Reranking.none), report_progress))


def read_distractor_increments(
    files: DatasetFiles, seed: int, counts: Sequence[int] = DISTRACTOR_COUNTS
) -> list[ReidDataset]:
    """Return the images that each of the ascending `counts` adds to the one before, limited to those in `files`.

    The samples are those of `read_distractors`, so that the scores equal those of `crosscam eval`.
    """
    available_count = len(read_distractors(files).names)
    increments, previous_names = [], set[str]()
    for count in sorted({min(count, available_count) for count in counts if count}):
        sample = read_distractors(files, count, seed)
        increments.append(sample.select_rows(np.flatnonzero([name not in previous_names for name in sample.names])))
        previous_names = set(sample.names)
    return increments


def compare_gallery_sizes(
    method: str,
    split: FixedSplit,
    increments: Sequence[ReidDataset],
    extractor: FeatureExtractor,
    report_progress: ProgressCallback,
) -> Iterator[RunResult]:
    """Score Market-1501 without distractors, and after each of `increments`. Each image is embedded once."""
    features, query, gallery = extract_labelled_features(split, extractor, report_progress, increments)
    for distractor_count in np.cumsum([0, *(len(increment.names) for increment in increments)]).tolist():
        gallery_size = len(split.gallery.names) + distractor_count
        labels = Labels(gallery.identities[:gallery_size], gallery.cameras[:gallery_size])
        subset = LabelledFeatures(features[: len(query.identities) + gallery_size], query, labels)
        key = RowKey(Dataset.market1501, method, format_distractor_setting(distractor_count))
        yield RunResult(key, _score_features(subset, Reranking.none, report_progress))


def _score_features(
    labelled: LabelledFeatures, reranking: Reranking, report_progress: ProgressCallback
) -> RetrievalScores:
    query_count = len(labelled.query.identities)
    blocks = iterate_distance_blocks(labelled.features, query_count, reranking)
    blocks = report_ranking_progress(blocks, query_count, report_progress)
    return score_distances(blocks, labelled.query, labelled.gallery)
