"""Simulated galleries of labelled people, from which the appearance model is fitted."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from crosscam.common.arrays import Booleans, Floats, Integers, l2_normalise
from crosscam.datasets.reid_dataset import ReidDataset
from crosscam.embedding.embedder import Embedder
from crosscam.embedding.fidelity import compute_fidelity
from crosscam.evaluation.degradation import Degradation
from crosscam.linking.appearance_model import (
    build_embedding_features,
    compute_crowding,
    compute_impostor_levels,
    compute_reliabilities,
)
from crosscam.linking.gallery_index import CAMERA_PRIOR_COUNT, COHORT_SIZE
from crosscam.linking.terms.appearance import build_ecn_features, compute_patch_gains
from crosscam.reranking.dpml.model import PatchModel

_BATCH_SIZE = 64
_DETECTION_SCORE = 0.8
_MIN_PERSON_COUNT = 6
_PAIRS_PER_KIND = 400


@dataclass(frozen=True)
class LabelledCrops:
    embeddings: Floats
    patches: Floats | None
    qualities: Floats
    identities: Integers
    cameras: Integers


class PairSample(NamedTuple):
    """Pairs of gallery entries with the features of each term, one row for each pair."""

    is_match: Booleans
    weights: Floats
    """How many pairs of its gallery each one stands for, divided by the gallery's number of matches."""
    prior_log_odds: Floats
    embedding: Floats
    impostors: Floats
    ecn: Floats
    dpml: Floats


def embed_dataset(
    dataset: ReidDataset,
    degrade: Degradation,
    embedder: Embedder,
    patch_model: PatchModel | None,
    random: np.random.Generator,
) -> LabelledCrops:
    embeddings, patches, qualities = [], [], []
    for start in range(0, len(dataset.names), _BATCH_SIZE):
        batch = zip(dataset.names[start : start + _BATCH_SIZE], dataset.cameras[start:], strict=False)
        altered = [degrade(dataset.source.read_image(name), int(camera), random) for name, camera in batch]
        qualities += [_DETECTION_SCORE * compute_fidelity(crop) * (1 - occluded) ** 2 for crop, occluded in altered]
        result = embedder.embed_crops([crop for crop, _ in altered])
        embeddings.append(result.vectors)
        if patch_model and result.feature_maps is not None:
            patches.append(patch_model.describe(result.feature_maps))
    all_patches = np.concatenate(patches) if patches else None
    return LabelledCrops(np.vstack(embeddings), all_patches, np.array(qualities), dataset.identities, dataset.cameras)


def sample_gallery(
    crops: LabelledCrops, patch_model: PatchModel | None, random: np.random.Generator
) -> PairSample | None:
    """Draw a gallery of random size, and pairs of its entries from different cameras. None if no pair is a match."""
    people = np.unique(crops.identities)
    person_count = round(np.exp(random.uniform(np.log(min(_MIN_PERSON_COUNT, len(people))), np.log(len(people)) + 1)))
    is_kept = np.isin(crops.identities, random.permutation(people)[:person_count])
    rows = np.flatnonzero(is_kept & (random.random(len(is_kept)) < random.uniform(0.3, 1.5)))
    # Some people's cameras are pooled into two entries, as those of a person who is already linked are.
    is_pooled = np.isin(crops.identities[rows], people[random.random(len(people)) < random.uniform(0, 0.8)])
    parts = np.where(is_pooled, -1 - crops.cameras[rows] % 2, crops.cameras[rows])
    keys, firsts, entries = np.unique(np.column_stack([crops.identities[rows], parts]), True, True, axis=0)
    cameras, qualities = np.unique(crops.cameras[rows], return_inverse=True)[1], crops.qualities[rows]
    sums, camera_weights = (
        np.zeros((len(keys), crops.embeddings.shape[1])),
        np.zeros((len(keys), cameras.max(initial=0) + 1)),
    )
    np.add.at(camera_weights, (entries, cameras), qualities)
    person_weights = np.zeros((camera_weights.shape[1], len(rows)))
    person_weights[cameras, np.arange(len(rows))] = qualities / (camera_weights[entries, cameras] + 1)
    means = person_weights @ crops.embeddings[rows] / (person_weights.sum(1, keepdims=True) + CAMERA_PRIOR_COUNT)
    np.add.at(sums, entries, qualities[:, None] * (crops.embeddings[rows] - means[cameras]))
    first, second = np.nonzero(np.triu(camera_weights @ camera_weights.T == 0))
    is_match = keys[first, 0] == keys[second, 0]
    if is_match.all() or not is_match.any():
        return None
    embeddings, reliabilities = l2_normalise(sums).astype(np.float32), compute_reliabilities(camera_weights)
    similarities = (embeddings @ embeddings.T)[first, second]
    selected, weights = _select_pairs(is_match, similarities, random)
    first, second = first[selected], second[selected]
    cohort = embeddings[random.permutation(len(keys))[:COHORT_SIZE]]
    crowding, levels = compute_crowding(len(cohort)), compute_impostor_levels(embeddings, cohort)
    ecn_features = build_ecn_features(embeddings, len(keys), cohort)
    gains: Floats = np.zeros(len(selected))
    exemplars = rows[firsts[first]], rows[firsts[second]]
    if patch_model and crops.patches is not None:
        patches = crops.patches
        gains = compute_patch_gains(
            patch_model, *(array[side] for array in (crops.embeddings, patches) for side in exemplars)
        )
    return PairSample(
        is_match[selected],
        weights / is_match.sum(),
        np.full(len(selected), np.log(is_match.sum() / (~is_match).sum())),
        build_embedding_features(similarities[selected], reliabilities[first] * reliabilities[second]),
        crowding * np.column_stack([(levels[first] + levels[second]) / 2, np.ones(len(first))]),
        crowding * np.column_stack([feature[first, second] for feature in ecn_features]),
        np.column_stack([gains, np.full(len(gains), gains.any())]),
    )


def _select_pairs(is_match: Booleans, similarities: Floats, random: np.random.Generator) -> tuple[Integers, Floats]:
    """Sample matches, the most similar impostors and the other impostors. Return their indices and inverse rates."""
    impostors = np.flatnonzero(~is_match)
    impostors = impostors[np.argsort(-similarities[impostors])]
    kinds = [np.flatnonzero(is_match), *np.split(impostors, [2 * is_match.sum(), 20 * is_match.sum()])]
    samples = [random.permutation(kind)[:_PAIRS_PER_KIND] for kind in kinds]
    weights = [
        np.full(len(sample), len(kind) / max(len(sample), 1)) for kind, sample in zip(kinds, samples, strict=True)
    ]
    return np.concatenate(samples), np.concatenate(weights)
