"""Fitting the appearance model by logistic regression, on people whom the embedder was not trained on."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.special import expit

from crosscam.common.arrays import Floats
from crosscam.common.dataset_files import DatasetFiles
from crosscam.datasets.market import GALLERY_DIRECTORY, read_market_split
from crosscam.datasets.prid import read_prid
from crosscam.datasets.reid_dataset import ReidDataset
from crosscam.embedding.embedder import Embedder
from crosscam.errors import CrosscamError
from crosscam.evaluation.appearance_samples import LabelledCrops, PairSample, embed_dataset, sample_gallery
from crosscam.evaluation.degradation import DEGRADATIONS, Degradation, keep_crop
from crosscam.evaluation.extraction import ProgressCallback
from crosscam.linking.appearance_model import AppearanceModel
from crosscam.linking.terms.appearance import DPML_LOG_RATIOS
from crosscam.reranking.dpml.model import PatchModel

_MAX_CROP_COUNT, _MAX_ALTERED_CROP_COUNT = 7000, 2000
_GALLERY_COUNT, _ALTERED_GALLERY_COUNT = 36, 12
_NEWTON_STEP_COUNT, _RIDGE = 25, 1e-3


def read_fitting_people(path: Path) -> ReidDataset:
    """Read PRID, a directory of named crops, or Market-1501's test people with even numbers.

    The other half of Market-1501 is left for measuring the result.
    """
    files = DatasetFiles(path)
    if not files.list_images(GALLERY_DIRECTORY):
        return read_prid(files).gallery
    gallery = read_market_split(files, GALLERY_DIRECTORY)
    if not len(rows := np.flatnonzero((gallery.identities > 0) & (gallery.identities % 2 == 0))):
        raise CrosscamError(f"{path}: expected people with even numbers in {GALLERY_DIRECTORY}, found none")
    return gallery.select_rows(rows)


def fit_on_datasets(
    datasets: Sequence[ReidDataset],
    embedder: Embedder,
    patch_model: PatchModel | None,
    seed: int,
    report_progress: ProgressCallback,
) -> AppearanceModel:
    """Every data set counts equally, and its altered copies together count as much as it does."""
    random, copies = np.random.default_rng(seed), list[tuple[LabelledCrops, int]]()
    variants: list[tuple[Degradation, int, int]] = [(keep_crop, _MAX_CROP_COUNT, _GALLERY_COUNT)]
    variants += [(degrade, _MAX_ALTERED_CROP_COUNT, _ALTERED_GALLERY_COUNT) for degrade in DEGRADATIONS]
    for dataset in datasets:
        for degrade, max_crop_count, gallery_count in variants:
            report_progress("Embedding crops", len(copies), len(datasets) * len(variants))
            selected = _select_people(dataset, max_crop_count, random)
            copies.append((embed_dataset(selected, degrade, embedder, patch_model, random), gallery_count))
    samples = [sample_gallery(crops, patch_model, random) for crops, count in copies for _ in range(count)]
    if not any(samples):
        raise CrosscamError(f"{datasets[0].source.path}: expected several people seen by two cameras, found none")
    return fit_appearance_model(embedder.tag, [sample for sample in samples if sample])


def fit_appearance_model(embedder_tag: str, samples: Sequence[PairSample]) -> AppearanceModel:
    """Fit the terms one after another, so that the sum is calibrated also where the later ones are left out."""
    pairs = PairSample(*map(np.concatenate, zip(*samples, strict=True)))
    log_odds, fitted = pairs.prior_log_odds, list[Floats]()
    for features in (pairs.embedding, pairs.impostors, pairs.ecn, pairs.dpml):
        if features is pairs.dpml:
            log_ratios = pairs.embedding @ fitted[0]
            features = features * ((DPML_LOG_RATIOS[0] < log_ratios) & (log_ratios < DPML_LOG_RATIOS[1]))[:, None]
        fitted.append(_fit_logistic(features, log_odds, pairs))
        log_odds = log_odds + features @ fitted[-1]
    embedding, impostors, ecn, dpml = (tuple(coefficients.round(3).tolist()) for coefficients in fitted)
    return AppearanceModel(embedder_tag, embedding, impostors, ecn, dpml)


def _fit_logistic(features: Floats, offsets: Floats, pairs: PairSample) -> Floats:
    """Newton's method. scikit-learn's logistic regression takes no offset."""
    coefficients = np.zeros(features.shape[1])
    for _ in range(_NEWTON_STEP_COUNT):
        probabilities = expit(offsets + features @ coefficients)
        gradient = features.T @ (pairs.weights * (pairs.is_match - probabilities)) - _RIDGE * coefficients
        hessian = features.T * (pairs.weights * probabilities * (1 - probabilities)) @ features
        step = np.linalg.solve(hessian + _RIDGE * np.eye(len(coefficients)), gradient)
        coefficients += step / max(np.abs(features @ step).max() / 3, 1)  # no pair's log-odds moves by more than 3
    return coefficients


def _select_people(dataset: ReidDataset, max_crop_count: int, random: np.random.Generator) -> ReidDataset:
    """Return the crops of a random choice of people."""
    identities = np.unique(dataset.identities, return_inverse=True)[1]
    ranks = random.permutation(identities.max() + 1)[identities]
    return dataset.select_rows(np.argsort(ranks, kind="stable")[:max_crop_count])
