import numpy as np
import pytest
from scipy.special import expit

from crosscam.common.arrays import l2_normalise
from crosscam.errors import CrosscamError
from crosscam.evaluation.appearance_fit import fit_appearance_model, read_fitting_people
from crosscam.evaluation.appearance_samples import LabelledCrops, sample_gallery
from crosscam.evaluation.degradation import DEGRADATIONS
from crosscam.linking.appearance_model import AppearanceModel
from evaluation import synthetic_datasets


def create_crops(seed, camera_count=3):
    """Return two noisy crops of each of 80 people in each camera."""
    random, identities = np.random.default_rng(seed), np.arange(80).repeat(2 * camera_count)
    embeddings = l2_normalise(random.normal(size=(80, 32))[identities] + random.normal(0, 1.2, (len(identities), 32)))
    cameras = np.arange(len(identities)) % camera_count
    return LabelledCrops(embeddings, None, np.full(len(identities), 0.8), identities, cameras)


def sample_galleries(seed):
    crops, random = create_crops(seed), np.random.default_rng(seed)
    return list(filter(None, (sample_gallery(crops, None, random) for _ in range(20))))


def test_fitted_model_is_calibrated_on_other_people():
    model, samples = fit_appearance_model("test", sample_galleries(0)), sample_galleries(1)
    log_odds = [
        one.prior_log_odds + one.embedding @ model.embedding + one.impostors @ model.impostors + one.ecn @ model.ecn
        for one in samples
    ]
    probabilities = expit(np.concatenate(log_odds))
    is_match, weights = np.concatenate([(one.is_match, one.weights) for one in samples], axis=1)
    for low, high in ((0.05, 0.3), (0.3, 0.7), (0.7, 1)):
        rows = (low < probabilities) & (probabilities <= high)
        assert abs(np.average((is_match - probabilities)[rows], weights=weights[rows])) < 0.1
    assert np.average(probabilities, weights=weights * is_match) > 0.4
    assert model.dpml == (0, 0)


def test_gallery_of_one_camera_gives_no_sample():
    assert sample_gallery(create_crops(0, camera_count=1), None, np.random.default_rng(0)) is None


def test_fitting_people_are_even_test_identities_of_market(tmp_path):
    assert set(read_fitting_people(synthetic_datasets.write_market1501(tmp_path)).identities) == {12, 14}


@pytest.mark.parametrize("degrade", DEGRADATIONS)
def test_degradation_returns_altered_copy(degrade):
    crop = synthetic_datasets.create_crop(1)
    altered, occluded_fraction = degrade(crop, 1, np.random.default_rng(0))
    assert (crop == synthetic_datasets.create_crop(1)).all() and not np.array_equal(altered, crop)
    assert (altered.dtype, altered.shape[2]) == (np.uint8, 3) and 0 <= occluded_fraction < 1


@pytest.mark.parametrize(
    "content",
    [
        None,
        "not JSON",
        '{"embedder": "test"}',
        '{"embedder": "test", "embedding": [NaN, 0, 0], "impostors": [0, 0], "ecn": [0, 0, 0, 0], "dpml": [0, 0]}',
    ],
)
def test_load_rejects_missing_or_invalid_model(tmp_path, content):
    path = tmp_path / "appearance.json"
    if content:
        path.write_text(content)
    with pytest.raises(CrosscamError, match=r"appearance\.json.*crosscam train appearance"):
        AppearanceModel.load(path)
