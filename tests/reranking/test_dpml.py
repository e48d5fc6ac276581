import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from crosscam.errors import CrosscamError
from crosscam.reranking.choices import Method
from crosscam.reranking.dpml.clusters import cluster_locations, count_closer_impostors
from crosscam.reranking.dpml.colour_sift import compute_colour_sift_maps
from crosscam.reranking.dpml.fit import PatchSettings, fit_patch_model
from crosscam.reranking.dpml.kissme import (
    PositivePairs,
    compute_difference_covariances,
    compute_kiss_projection,
    compute_squared_distances,
)
from crosscam.reranking.dpml.model import SHIPPED_PATCH_MODEL, PatchModel
from crosscam.reranking.dpml.patches import compute_patch_grid
from crosscam.reranking.dpml.tuning import learn_fusion, learn_weights, search_springs

IDENTITY_COUNT = 90
PAIRS = PositivePairs.from_labels(np.tile(np.arange(IDENTITY_COUNT), 2), np.repeat([0, 1], IDENTITY_COUNT))


def create_grids(seed, *, misaligned=False):
    """Create grids of 6 × 2 patches, half of whose features are noise. `misaligned` shifts camera 2 by a row."""
    generator = np.random.default_rng(seed)
    identity_grids = generator.normal(size=(IDENTITY_COUNT, 6, 2, 8)) * (np.arange(8) < 4)
    second = np.stack(
        [np.roll(grid, generator.integers(-1, 2) if misaligned else 0, axis=0) for grid in identity_grids]
    )
    grids = np.concatenate([identity_grids, second])
    return (grids + generator.normal(size=grids.shape) * np.repeat([0.1, 4], 4)).astype(np.float32)


def fit_model(grids, embeddings=None, **settings):
    return fit_patch_model(grids, PAIRS, "synthetic", PatchSettings(**settings), embeddings)


def compute_rank1(model, grids):
    return np.mean(count_closer_impostors(model.distance_matrix(*np.split(model.reduce(grids), 2))) == 0)


@pytest.fixture(scope="module")
def model():
    return fit_model(create_grids(0, misaligned=True))


@pytest.fixture(scope="module")
def patches(model):
    return model.reduce(create_grids(1, misaligned=True)).astype(np.float32)


def test_covariances_match_explicit_positive_and_negative_pairs():
    patches = np.random.default_rng(0).normal(2, size=(9, 1, 3))
    pairs = PositivePairs.from_labels(np.array([1, 1, 1, 2, 2, 3, 3, 3, 4]), np.array([0, 1, 2, 1, 0, 0, 0, 1, 0]))
    differences = patches[pairs.first] - patches[pairs.second, 0]
    expected = differences[np.eye(6, dtype=bool)], differences[pairs.identities[:, None] != pairs.identities]
    for actual, rows in zip(compute_difference_covariances(patches, pairs), expected, strict=True):
        np.testing.assert_allclose(actual[0], rows.T @ rows / len(rows))


def test_kiss_projection_clips_negative_eigenvalues():
    projection = compute_kiss_projection(np.diag([1.0, 4.0]), np.diag([4.0, 1.0]), ridge=0)
    np.testing.assert_allclose(projection @ projection.T, np.diag([0.75, 0]), atol=1e-6)


@pytest.mark.parametrize("spring", [0, 0.3, 5, 1e9])
def test_distances_match_symmetric_equations_8_and_9(model, patches, spring):
    model = replace(model, springs=(spring * np.linspace(1, 2, 12)).astype(np.float32))
    locations = [(row, 2 * column) for row in range(6) for column in range(2)]

    def compute_directed_distance(query, candidate):
        total = 0
        for k, projection in enumerate(model.projections):
            appearance = np.einsum("ld,de,le->l", query[k] - candidate, projection @ projection.T, query[k] - candidate)
            deformation = np.square(np.subtract(locations, locations[k])).sum(1)
            total += model.weights[k] * np.min(appearance + model.springs[k] * deformation)
        return total

    first_patches, second_patches = patches[:3], patches[IDENTITY_COUNT : IDENTITY_COUNT + 4]
    expected = np.array(
        [
            [
                (compute_directed_distance(query, candidate) + compute_directed_distance(candidate, query)) / 2
                for candidate in second_patches
            ]
            for query in first_patches
        ]
    )
    np.testing.assert_allclose(model.distance_matrix(first_patches, second_patches), expected, rtol=1e-3)
    np.testing.assert_allclose(model.distances(first_patches, second_patches[:3]), np.diag(expected), rtol=1e-3)


def test_rigid_vectors_give_the_distances_of_infinite_springs(model, patches):
    rigid, embeddings = replace(model, springs=np.full(12, np.inf, np.float32)), model.rigid_vectors(patches)
    np.testing.assert_allclose(
        rigid.distance_matrix(patches, patches), compute_squared_distances(embeddings, embeddings), atol=1e-4
    )


def test_distances_are_independent_of_batching_and_accept_empty_input(model, patches):
    first_patches, second_patches = np.split(patches, 2)
    repeated = model.distances(np.tile(first_patches, (4, 1, 1)), np.tile(second_patches, (4, 1, 1)))
    np.testing.assert_allclose(repeated, np.tile(model.distances(first_patches, second_patches), 4), rtol=1e-4)
    assert model.distances(first_patches[:0], second_patches[:0]).shape == (0,)


@pytest.mark.parametrize("metric_count", [1, 3, 12])
def test_fitted_metrics_outperform_euclidean_on_noisy_features(metric_count):
    model = fit_model(create_grids(0), method=Method.pml, metric_count=metric_count)
    euclidean_model = replace(model, projections=np.tile(np.eye(8, dtype=np.float32), (metric_count, 1, 1)))
    assert len(model.projections) == metric_count
    assert compute_rank1(euclidean_model, create_grids(1)) < 0.3 < 0.9 < compute_rank1(model, create_grids(1))


def test_whole_box_kissme_has_one_patch():
    model = fit_model(create_grids(0), method=Method.kissme, dimension_count=20)
    assert model.reduce(create_grids(1)).shape == (2 * IDENTITY_COUNT, 1, 20)


def test_deformable_model_outperforms_rigid_on_misaligned_boxes():
    grids, test_grids = (create_grids(seed, misaligned=True).reshape(-1, 6, 2, 8)[..., :4] for seed in (0, 1))
    assert (
        compute_rank1(fit_model(grids), test_grids)
        > compute_rank1(fit_model(grids, method=Method.pml), test_grids) + 0.3
    )


def test_search_springs_selects_constant_per_region():
    costs = np.random.default_rng(0).random((3, 4, 2, 30, 30))
    costs[2, :2] -= 0.3 * np.eye(30)
    costs[1, 2:] -= 0.3 * np.eye(30)
    assert search_springs(costs, np.array([0, 0, 1, 1])).tolist() == [2, 2, 1, 1]


def test_search_springs_prefers_rigid_within_standard_error():
    costs = np.ones((2, 2, 1, 30, 30))
    costs[0] -= np.diag(np.arange(30) < 15)
    costs[1] -= np.diag(np.arange(30) >= 14)
    costs[:, 1] = 0
    assert search_springs(costs, np.array([0, 1])).tolist() == [0, 0]


def test_weights_favour_informative_patches_and_are_non_negative():
    costs = np.random.default_rng(0).random((3, 2, 30, 30)) - np.array([0.6, 0, -0.3])[:, None, None, None] * np.eye(30)
    informative, uninformative, misleading = learn_weights(costs)
    assert informative > 0.8 > uninformative >= misleading == 0


def test_clusters_are_spatially_connected():
    regions = cluster_locations(np.repeat([0.9, 0.5, 0.9], 4).reshape(6, 2), 3).reshape(3, 4)
    assert sorted(regions[:, 0]) == [0, 1, 2]
    assert (regions == regions[:, :1]).all()


def test_fusion_favours_precise_distance_and_keeps_cosine_scale():
    generator = np.random.default_rng(0)
    precise, noisy = (generator.normal(0.9, noise, (2, 40, 40)) - 0.4 * np.eye(40) for noise in (0.2, 0.6))
    assert (
        learn_fusion(precise, 50 * noisy, None).patch_weight
        < 0.5
        < learn_fusion(noisy, 50 * precise, None).patch_weight
    )
    fusion = learn_fusion(precise, 50 * noisy + 7, patch_weight=0.5)
    assert fusion.patch_weight == 0.5
    assert fusion(precise, 50 * noisy + 7).mean() == pytest.approx(precise.mean())


def test_save_and_load_preserve_distances(tmp_path, patches):
    model = fit_model(create_grids(0), embeddings=np.tile(np.eye(IDENTITY_COUNT), (2, 1)), patch_weight=0.25)
    model.save(tmp_path / "model.safetensors")
    loaded = PatchModel.load(tmp_path / "model.safetensors")
    assert (loaded.extractor, loaded.fusion) == ("synthetic", model.fusion)
    np.testing.assert_allclose(loaded.distances(*np.split(patches, 2)), model.distances(*np.split(patches, 2)), 1e-2)


def test_patch_model_rejects_invalid_input(model, patches, tmp_path):
    (tmp_path / "text").write_text("not a model")
    for expected_message, call in {
        "equal lengths, got 2 and 3": lambda: model.distances(patches[:2], patches[:3]),
        "N × 12 × 8": lambda: model.distances(patches[:, :5], patches[:, :5]),
        "NaN": lambda: model.distances(patches * np.nan, patches),
        "not from synthetic": lambda: model.describe(np.ones((1, 5, 8, 4))),
        "ONNX": lambda: model.describe(None),
        "not a patch model": lambda: PatchModel.load(tmp_path / "text"),
        "no patch model": lambda: PatchModel.load(tmp_path / "absent"),
        "found 3": lambda: fit_patch_model(create_grids(0), PAIRS.select_rows([0, 1, 2]), "synthetic", PatchSettings()),
    }.items():
        with pytest.raises(CrosscamError, match=expected_message):
            call()


@pytest.mark.parametrize("size", [(128, 48), (160, 60)])
def test_colour_sift_features_are_local(size):
    plain = np.full((*size, 3), 120, np.uint8)
    marked = plain.copy()
    marked[-12:, :10] = (200, 30, 30)
    plain_maps, marked_maps = compute_colour_sift_maps([plain, marked], size)
    assert plain_maps.shape == (564, 20, 3)
    for channels in (np.s_[:90], np.s_[180:]):  # Lab histograms, then SIFT
        change = np.linalg.norm((marked_maps - plain_maps)[channels], axis=0)
        assert change[19, 0] > change[19, 2]
        assert change[:15].max() < change[19, 0] / 100


@pytest.mark.parametrize("shape", [(832, 8, 4), (16, 14, 14), (16, 3, 1)])
def test_patch_grid_has_eight_stripes_from_top_to_bottom(shape):
    maps = np.zeros((1, *shape), np.float32)
    maps[:, 0, 0] = maps[:, 1, -1] = 1
    stripes = compute_patch_grid(maps, "embedder")[0, :, 0]
    assert stripes.shape == (8, shape[0])
    assert (stripes[0].argmax(), stripes[-1].argmax(), stripes[4].max()) == (0, 1, 0)


def test_shipped_model_is_small_and_scores_without_heavy_imports():
    script = """
import sys, numpy as np
import crosscam.reranking.ecn, crosscam.evaluation.retrieval
from crosscam.reranking.dpml.model import SHIPPED_PATCH_MODEL, PatchModel
model = PatchModel.load(SHIPPED_PATCH_MODEL)
patches = model.describe(np.random.default_rng(0).random((2, len(model.mean), 8, 4)))
same, other = model.distances(patches[[0, 0]], patches)
heavy = {"torch", "sklearn", "cv2"} & set(sys.modules)
print(patches[0].nbytes <= 4096, 0 <= model.fuse(0, same) < 0.1, same < other, heavy)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "True True True set()\n"
    assert SHIPPED_PATCH_MODEL.stat().st_size < 1_000_000
