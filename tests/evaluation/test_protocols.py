from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest

from crosscam.common.arrays import l2_normalise
from crosscam.common.dataset_files import DatasetFiles
from crosscam.datasets.market import read_distractors
from crosscam.datasets.reid_dataset import FixedSplit
from crosscam.datasets.single_shot import draw_random_split
from crosscam.errors import CrosscamError
from crosscam.evaluation import extraction, patch_ranking, protocols
from crosscam.evaluation.benchmarks import get_patch_settings, read_benchmark
from crosscam.evaluation.choices import BoxSource, Dataset
from crosscam.evaluation.extraction import FeatureExtractor, Features, extract_features
from crosscam.evaluation.fitting import fit_on_dataset
from crosscam.evaluation.protocols import Experiment, run_fixed_split, run_random_splits
from crosscam.evaluation.retrieval import average_scores
from crosscam.reranking.choices import Method, Reranking
from crosscam.reranking.dpml.fit import PatchSettings, fit_patch_model
from evaluation import synthetic_datasets
from evaluation.synthetic_datasets import BAND_EXTRACTOR, extract_band_colours, ignore_progress

FITTABLE_DATASETS = sorted(set(Dataset) - {Dataset.site, Dataset.prw, Dataset.prid})


def create_benchmark(dataset, root):
    return read_benchmark(dataset, getattr(synthetic_datasets, f"write_{dataset}")(root), None, BoxSource.detected)


def compute_map(experiment, benchmark):
    if isinstance(benchmark, FixedSplit):
        return run_fixed_split(experiment, benchmark, ignore_progress).mean_average_precision
    return average_scores(run_random_splits(experiment, benchmark, 2, ignore_progress)).mean_average_precision


def extract_with_constant_embedding(crops):
    return Features(np.ones((len(crops), 1), np.float32), extract_band_colours(crops).patches)


@pytest.mark.parametrize("dataset", FITTABLE_DATASETS)
def test_embedding_matches_identities_in_every_layout(tmp_path, dataset):
    assert compute_map(Experiment(BAND_EXTRACTOR), create_benchmark(dataset, tmp_path)) == 100


@pytest.mark.parametrize("dataset", FITTABLE_DATASETS)
def test_patch_methods_match_identities_that_embedding_cannot(tmp_path, monkeypatch, dataset):
    benchmark, extractor = (
        create_benchmark(dataset, tmp_path),
        FeatureExtractor("bands", extract_with_constant_embedding),
    )
    assert compute_map(Experiment(extractor), benchmark) < 50
    ranking_spy = Mock(wraps=protocols.iterate_patch_distance_blocks)
    monkeypatch.setattr(protocols, "iterate_patch_distance_blocks", ranking_spy)
    for method, expected_patch_count in ((Method.kissme, 1), (Method.pml, 4), (Method.dpml, 4)):
        assert compute_map(Experiment(extractor, get_patch_settings(dataset, method, None, None)), benchmark) > 95
        patch_weights = ranking_spy.call_args.args[0].weights
        assert len(patch_weights) == expected_patch_count
        assert (np.ptp(patch_weights) > 0) == (method is Method.dpml)  # only DPML fits the weights


@pytest.mark.parametrize("dataset", [Dataset.market1501, Dataset.viper])
def test_reranking_method_is_applied(tmp_path, monkeypatch, dataset):
    ranking_spy = Mock(wraps=protocols.iterate_distance_blocks)
    monkeypatch.setattr(protocols, "iterate_distance_blocks", ranking_spy)
    compute_map(Experiment(BAND_EXTRACTOR, reranking=Reranking.ecn), create_benchmark(dataset, tmp_path))
    assert {call.args[2] for call in ranking_spy.call_args_list} == {Reranking.ecn}


def test_fitting_uses_only_training_half(tmp_path, monkeypatch):
    dataset, fitting_spy = create_benchmark(Dataset.viper, tmp_path), Mock(wraps=fit_patch_model)
    monkeypatch.setattr(protocols, "fit_patch_model", fitting_spy)
    run_random_splits(Experiment(BAND_EXTRACTOR, PatchSettings(), seed=5), dataset, 2, ignore_progress)
    for call, seed in zip(fitting_spy.call_args_list, (5, 6), strict=True):
        training_set = dataset.select_rows(draw_random_split(dataset, seed).training.T.ravel())
        assert np.array_equal(call.args[0], extract_features([training_set], BAND_EXTRACTOR, ignore_progress).patches)


def test_tracklet_features_are_mean_of_frames_across_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(extraction, "_BATCH_SIZE", 3)
    tracklets = create_benchmark(Dataset.mars, tmp_path).query
    frame_names = tracklets.get_frame_names(tracklets.names[1])
    frame_features = extract_band_colours([tracklets.source.read_image(name) for name in frame_names])
    pooled = extract_features([tracklets], BAND_EXTRACTOR, ignore_progress).select_rows(1)
    np.testing.assert_allclose(pooled.vectors, l2_normalise(frame_features.vectors.mean(0)), atol=1e-6)
    np.testing.assert_allclose(pooled.patches, frame_features.patches.mean(0), atol=1e-4)


@pytest.mark.parametrize(
    "options", [{}, {"reranking": Reranking.rank_list}, {"patches": PatchSettings(patch_weight=0.5)}]
)
def test_distractors_lower_scores_equally_in_memory_and_on_disk(tmp_path, monkeypatch, options):
    split, experiment = create_benchmark(Dataset.market1501, tmp_path / "market"), Experiment(BAND_EXTRACTOR, **options)
    distractors = read_distractors(DatasetFiles(tmp_path / "market" / "query"))
    in_memory_scores = run_fixed_split(experiment, split, ignore_progress, distractors).figures()
    monkeypatch.setattr(extraction, "_MAX_IN_MEMORY_BYTES", 0)
    assert isinstance(extraction.allocate_zeros((2, 2)).base, np.memmap)
    assert run_fixed_split(experiment, split, ignore_progress, distractors).figures() == in_memory_scores
    assert in_memory_scores["rank1"] == 0 < run_fixed_split(experiment, split, ignore_progress).figures()["rank1"]


def test_large_gallery_is_deformable_only_on_shortlist(tmp_path, monkeypatch):
    dataset = create_benchmark(Dataset.viper, tmp_path)
    model = fit_on_dataset(dataset, BAND_EXTRACTOR, PatchSettings(patch_weight=0.5), 0, ignore_progress)
    model = replace(model, springs=np.zeros(4, np.float32))
    features = extract_features([dataset], BAND_EXTRACTOR.with_reduction(model), ignore_progress)
    (deformable,) = patch_ranking.iterate_patch_distance_blocks(model, features, 16)
    (rigid,) = patch_ranking.iterate_patch_distance_blocks(replace(model, springs=np.full(4, np.inf)), features, 16)
    monkeypatch.setattr(patch_ranking, "_MAX_EXHAUSTIVE_GALLERY_SIZE", 10)
    monkeypatch.setattr(patch_ranking, "SHORTLIST_SIZE", 5)
    (actual,) = patch_ranking.iterate_patch_distance_blocks(model, features, 16)
    assert not np.allclose(deformable, rigid, atol=1e-2)
    np.testing.assert_allclose(actual, np.where(rigid.argsort().argsort() < 5, deformable, rigid), atol=1e-4)


def test_patch_model_rejects_other_extractor(tmp_path):
    dataset = create_benchmark(Dataset.viper, tmp_path)
    model = fit_on_dataset(dataset, BAND_EXTRACTOR, PatchSettings(), 0, ignore_progress)
    with pytest.raises(CrosscamError, match="fitted on bands, but these patches come from other"):
        run_random_splits(Experiment(replace(BAND_EXTRACTOR, tag="other"), model), dataset, 1, ignore_progress)
