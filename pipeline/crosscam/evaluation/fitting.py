"""Fitting a patch model to a labelled data set."""

import numpy as np

from crosscam.common.arrays import Integers
from crosscam.datasets.reid_dataset import ReidDataset
from crosscam.evaluation.extraction import FeatureExtractor, ProgressCallback, extract_features
from crosscam.reranking.dpml.fit import PatchSettings, fit_patch_model
from crosscam.reranking.dpml.kissme import PositivePairs
from crosscam.reranking.dpml.model import PatchModel

_MAX_CAMERAS_PER_IDENTITY = 6


def sample_one_row_per_camera(dataset: ReidDataset, seed: int) -> Integers:
    """Return one random row for each camera of each identity that two or more cameras saw.

    Further images from the same camera cost as much to process and improve the model far less.
    """
    shuffled = np.random.default_rng(seed).permutation(len(dataset.names))
    selected_rows: list[int] = []
    for identity in np.unique(dataset.identities):
        rows = shuffled[dataset.identities[shuffled] == identity]
        first_indices = np.sort(np.unique(dataset.cameras[rows], return_index=True)[1])
        if len(first_indices) > 1:
            selected_rows.extend(rows[first_indices[:_MAX_CAMERAS_PER_IDENTITY]])
    return np.sort(np.array(selected_rows, int))


def fit_on_dataset(
    dataset: ReidDataset,
    extractor: FeatureExtractor,
    settings: PatchSettings,
    seed: int,
    report_progress: ProgressCallback,
) -> PatchModel:
    dataset = dataset.select_rows(sample_one_row_per_camera(dataset, seed))
    features = extract_features([dataset], extractor, report_progress)
    pairs = PositivePairs.from_labels(dataset.identities, dataset.cameras)
    return fit_patch_model(features.patches, pairs, extractor.tag, settings, features.embeddings)
