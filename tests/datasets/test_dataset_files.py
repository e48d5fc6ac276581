import shutil
from pathlib import Path

import numpy as np
import pytest

from crosscam.common.dataset_files import DatasetFiles
from crosscam.errors import CrosscamError
from evaluation import synthetic_datasets


@pytest.fixture
def dataset_directory(tmp_path):
    synthetic_datasets.write_crop(tmp_path / "set" / "query" / "a.PNG", 1)
    synthetic_datasets.write_crop(tmp_path / "set" / "not_query" / "b.png", 2)
    (tmp_path / "set" / "query" / "._a.png").write_bytes(b"left by a Mac")
    return tmp_path / "set"


@pytest.mark.parametrize("archive_format", [None, "zip", "gztar"])
def test_directory_and_archives_give_same_rgb_images(dataset_directory, archive_format):
    path = (
        Path(shutil.make_archive(dataset_directory, archive_format, dataset_directory))
        if archive_format
        else dataset_directory
    )
    files = DatasetFiles(path)
    (name,) = files.list_images("query")
    assert len(files.list_images()) == 2
    assert np.array_equal(files.read_image(name), synthetic_datasets.create_crop(1))


def test_list_images_matches_name_of_root_directory(dataset_directory):
    assert DatasetFiles(dataset_directory / "query").list_images("query") == ["a.PNG"]


def test_archive_and_unpacked_copy_are_deduplicated(dataset_directory):
    shutil.move(shutil.make_archive(dataset_directory, "zip", dataset_directory), dataset_directory)
    assert len(DatasetFiles(dataset_directory, open_archives=True).list_images()) == 2
    shutil.rmtree(dataset_directory / "query")
    assert len(DatasetFiles(dataset_directory, open_archives=True).list_images()) == 2
    assert len(DatasetFiles(dataset_directory).list_images()) == 1


def test_symlinks_are_followed_without_cycles(dataset_directory, tmp_path):
    synthetic_datasets.write_crop(tmp_path / "elsewhere" / "c.png", 3)
    (dataset_directory / "linked").symlink_to(tmp_path / "elsewhere")
    (dataset_directory / "query" / "loop").symlink_to(dataset_directory)
    assert DatasetFiles(dataset_directory).list_images() == ["linked/c.png", "not_query/b.png", "query/a.PNG"]


@pytest.mark.parametrize("archive_format", ["zip", "gztar"])
def test_truncated_archive_raises_error(dataset_directory, archive_format):
    path = Path(shutil.make_archive(dataset_directory, archive_format, dataset_directory))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(CrosscamError, match="a whole zip archive or a whole tar archive"):
        DatasetFiles(path)


def test_corrupt_image_error_names_file(dataset_directory):
    (dataset_directory / "bad.jpg").write_bytes(b"no image")
    with pytest.raises(CrosscamError, match=r"bad\.jpg is not a readable image"):
        DatasetFiles(dataset_directory).read_image("bad.jpg")
