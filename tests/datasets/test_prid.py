import pytest

from crosscam.common.dataset_files import DatasetFiles
from crosscam.datasets.prid import read_prid
from crosscam.errors import CrosscamError
from evaluation import synthetic_datasets


def test_original_layout_shares_only_first_200_identities(tmp_path):
    for camera in ("cam_a", "cam_b"):
        synthetic_datasets.write_crop(tmp_path / "multi_shot" / camera / "person_0001" / "0001.png", 1)
        for number in (1, 200, 201):
            synthetic_datasets.write_crop(tmp_path / "single_shot" / camera / f"person_{number:04d}.png", number)
    split = read_prid(DatasetFiles(tmp_path))
    assert (split.query.identities.tolist(), split.query.cameras.tolist()) == ([1, 200, 1, 200], [0, 0, 1, 1])
    assert (len(split.gallery.names), len(set(split.gallery.identities))) == (6, 4)


def test_named_crops_of_other_datasets_are_ignored(tmp_path):
    for name in ("test/prid/00001_c1_0", "test/prid/00001_c2_0", "test/prid/00300_c2_0", "train/grid/00300_c1_0"):
        synthetic_datasets.write_crop(tmp_path / f"{name}.jpg", 1)
    split = read_prid(DatasetFiles(tmp_path))
    assert (split.query.identities.tolist(), split.gallery.identities.tolist()) == ([1, 1], [1, 1, 300])
    with pytest.raises(CrosscamError, match="no training split"):
        split.read_training()


def test_unusable_directory_names_cause(tmp_path):
    with pytest.raises(CrosscamError, match=r"named like person_0001\.png"):
        read_prid(DatasetFiles(tmp_path))
    synthetic_datasets.write_crop(tmp_path / "00001_c1_0.jpg", 1)
    with pytest.raises(CrosscamError, match="seen by both cameras"):
        read_prid(DatasetFiles(tmp_path))
