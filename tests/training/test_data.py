import pytest
import torch

from crosscam.errors import CrosscamError
from crosscam.training.data import UNKNOWN_VIEW, load_training_set, read_dataset
from crosscam.training.sampler import GroupSampler
from evaluation import synthetic_datasets

CPU = torch.device("cpu")
WEIGHTS = {"market": 0.5, "named": 0.3, "unlabelled": 0.2}


@pytest.fixture(scope="module")
def datasets_directory(tmp_path_factory):
    """Market with 8 × 3 crops, two named identities with 16 and 4 crops, and 5 unlabelled crops."""
    datasets_directory = tmp_path_factory.mktemp("datasets")
    synthetic_datasets.write_market1501(datasets_directory / "market")
    for identity, crops_per_camera in ((1, 4), (2, 1)):
        for camera in range(1, 5):
            for number in range(crops_per_camera):
                synthetic_datasets.write_crop(
                    datasets_directory / "named" / f"{identity:05d}_c{camera}_{number}.jpg", identity, number
                )
    for number in range(5):
        synthetic_datasets.write_crop(datasets_directory / "unlabelled" / f"xxxxx_c0_{number}.jpg", 50 + number)
    return datasets_directory


@pytest.fixture(scope="module")
def combined_set(datasets_directory):
    return load_training_set(datasets_directory, WEIGHTS, None, CPU)


def test_datasets_share_no_identity_or_camera(combined_set):
    assert combined_set.crops.shape == (49, 3, 128, 64)
    assert combined_set.identities.bincount().tolist() == [3] * 8 + [16, 4] + [1] * 5
    assert combined_set.cameras.bincount().tolist() == [8] * 3 + [5] * 4 + [5]
    assert combined_set.is_labelled.tolist() == [True] * 44 + [False] * 5


def test_split_holds_out_only_labelled_identities(combined_set):
    training, held_out = combined_set.split_held_out(8)
    assert held_out.is_labelled.all()
    assert (held_out.identities.unique().tolist(), training.identities.unique().tolist()) == ([*range(8)], [*range(7)])
    with pytest.raises(CrosscamError, match="cannot hold out 9 of 10 people"):
        combined_set.split_held_out(9)


def test_sampler_follows_dataset_weights_and_root_of_crop_count(combined_set):
    sampler = GroupSampler(combined_set, batch_size=4)
    frequencies = torch.cat([sampler.sample_groups()[0] for _ in range(4000)]).bincount() / 4000
    assert frequencies.tolist() == pytest.approx([0.5 / 8] * 8 + [0.2, 0.1] + [0.2 / 5] * 5, abs=0.015)


def test_sampler_draws_distinct_identities_with_one_crop_per_camera(combined_set):
    identities, rows = GroupSampler(combined_set, batch_size=400).sample_groups()
    assert sorted(identities.tolist()) == list(range(15))
    assert combined_set.identities[rows].equal(identities.repeat_interleave(4))
    assert combined_set.cameras[rows].view(-1, 4)[identities == 8].tolist() == [[3, 4, 5, 6]]


def test_view_labels_match_by_image_name_or_with_dataset_prefix(datasets_directory, tmp_path):
    path = tmp_path / "views.csv"
    path.write_text("0001_c1s1_000001_01.jpg,back\nnamed/00001_c1_0.jpg,side\nmarket/00001_c1_1.jpg,front\n")
    views = load_training_set(datasets_directory, WEIGHTS, path, CPU).views.tolist()
    assert {row: view for row, view in enumerate(views) if view != UNKNOWN_VIEW} == {0: 2, 24: 1}
    with pytest.raises(CrosscamError, match="names none of the images"):
        load_training_set(datasets_directory / "unlabelled", {}, path, CPU)


def test_missing_dataset_error_names_path(datasets_directory):
    with pytest.raises(CrosscamError, match="cuhk03 does not exist"):
        load_training_set(datasets_directory, {"named": 1, "cuhk03": 1}, None, CPU)


def test_read_dataset_rejects_empty_directory(tmp_path):
    with pytest.raises(CrosscamError, match="a directory of images for each"):
        read_dataset(tmp_path)


def test_read_dataset_skips_junk_and_rejects_misnamed_crop(tmp_path):
    for name in ("0001_c1s1_000001_01.jpg", "0002_c1s1_000001_01.jpg", "-1_c1s1_000001_01.jpg"):
        synthetic_datasets.write_crop(tmp_path / name, 1)
    assert read_dataset(tmp_path).identities.tolist() == [1, 2]
    synthetic_datasets.write_crop(tmp_path / "portrait.jpg", 1)
    with pytest.raises(CrosscamError, match=r"portrait\.jpg is not named like"):
        read_dataset(tmp_path)


def test_read_dataset_rejects_directory_of_datasets(tmp_path):
    for directory in ("first", "second"):
        synthetic_datasets.write_crop(tmp_path / directory / "00001_c1_0.jpg", 1)
    assert read_dataset(tmp_path).identities.tolist() == [0, 1]
    for identity in range(2, 25):
        synthetic_datasets.write_crop(tmp_path / "first" / f"{identity:05d}_c1_0.jpg", 1)
    with pytest.raises(CrosscamError, match="list them in the recipe's 'datasets'"):
        read_dataset(tmp_path)
