"""The two evaluation protocols: one run on a fixed split, or one run on each of several random splits."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from crosscam.common.arrays import Floats
from crosscam.datasets.reid_dataset import FixedSplit, ReidDataset
from crosscam.datasets.single_shot import draw_random_split
from crosscam.evaluation.extraction import FeatureExtractor, Features, ProgressCallback, extract_features
from crosscam.evaluation.fitting import fit_on_dataset
from crosscam.evaluation.patch_ranking import iterate_patch_distance_blocks
from crosscam.evaluation.retrieval import Labels, RetrievalScores, score_distances
from crosscam.reranking.choices import Reranking
from crosscam.reranking.dpml.fit import PatchSettings, fit_patch_model
from crosscam.reranking.dpml.kissme import PositivePairs
from crosscam.reranking.dpml.model import PatchModel
from crosscam.reranking.ecn import EcnParameters
from crosscam.reranking.rerank import iterate_distance_blocks


@dataclass(frozen=True)
class Experiment:
    """The features and the ranking method to evaluate."""

    extractor: FeatureExtractor
    patches: PatchSettings | PatchModel | None = None
    """Settings to fit a patch model on the training split, a fitted model, or None for the embedding alone."""
    reranking: Reranking = Reranking.none
    """Applies only if `patches` is None."""
    seed: int = 0


def run_fixed_split(
    experiment: Experiment, split: FixedSplit, report_progress: ProgressCallback, distractors: ReidDataset | None = None
) -> RetrievalScores:
    model = experiment.patches
    if isinstance(model, PatchSettings):
        model = fit_on_dataset(split.read_training(), experiment.extractor, model, experiment.seed, report_progress)
    galleries = [split.gallery] if distractors is None else [split.gallery, distractors]
    extractor = experiment.extractor if model is None else experiment.extractor.with_reduction(model)
    features = extract_features([split.query, *galleries], extractor, report_progress)
    query_count = len(split.query.names)
    blocks = _iterate_distances(features, query_count, model, experiment.reranking, EcnParameters())
    blocks = report_ranking_progress(blocks, query_count, report_progress)
    return score_distances(blocks, concatenate_labels([split.query]), concatenate_labels(galleries))


def run_random_splits(
    experiment: Experiment, dataset: ReidDataset, split_count: int, report_progress: ProgressCallback
) -> list[RetrievalScores]:
    """Return the scores of each split. Everything that is fitted, PCA included, uses only its training half."""
    splits = [draw_random_split(dataset, experiment.seed + index) for index in range(split_count)]
    model = experiment.patches if isinstance(experiment.patches, PatchModel) else None
    extractor = experiment.extractor.with_reduction(model) if model else experiment.extractor
    features = extract_features([dataset], extractor, report_progress)
    scores = []
    for training_rows, test_rows in splits:
        test = features.select_rows(test_rows.T.ravel())
        if isinstance(experiment.patches, PatchSettings):
            training, indices = features.select_rows(training_rows.T.ravel()), np.arange(len(training_rows))
            pairs = PositivePairs(indices, indices + len(training_rows), indices)
            model = fit_patch_model(training.patches, pairs, extractor.tag, experiment.patches, training.embeddings)
            test = Features(test.vectors, model.reduce(test.patches))
        parameters = EcnParameters.for_pool(test_rows.size)
        blocks = _iterate_distances(test, len(test_rows), model, experiment.reranking, parameters)
        query, gallery = (concatenate_labels([dataset.select_rows(rows)]) for rows in test_rows.T)
        scores.append(score_distances(blocks, query, gallery))
        report_progress("Scoring random splits", len(scores), split_count)
    return scores


def concatenate_labels(datasets: Sequence[ReidDataset]) -> Labels:
    return Labels(
        np.concatenate([dataset.identities for dataset in datasets]),
        np.concatenate([dataset.cameras for dataset in datasets]),
    )


def report_ranking_progress(
    blocks: Iterable[Floats], query_count: int, report_progress: ProgressCallback
) -> Iterator[Floats]:
    """Yield `blocks` unchanged, and report the number of completed queries after each."""
    completed_count = 0
    for block in blocks:
        yield block
        completed_count += len(block)
        report_progress("Ranking", completed_count, query_count)


def _iterate_distances(
    features: Features, query_count: int, model: PatchModel | None, reranking: Reranking, parameters: EcnParameters
) -> Iterator[Floats]:
    if model is None:
        return iterate_distance_blocks(features.vectors, query_count, reranking, parameters)
    return iterate_patch_distance_blocks(model, features, query_count)
