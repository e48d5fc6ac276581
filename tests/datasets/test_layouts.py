import shutil

import numpy as np
import pytest
from scipy.io import savemat

from crosscam.common.dataset_files import DatasetFiles
from crosscam.datasets.cuhk03 import read_cuhk03
from crosscam.datasets.market import read_distractors, read_market
from crosscam.datasets.mars import read_mars
from crosscam.datasets.single_shot import draw_random_split, read_cuhk01, read_ilids, read_viper
from crosscam.errors import CrosscamError
from evaluation import synthetic_datasets


def replace_with_zip(root, directory):
    shutil.make_archive(root / directory, "zip", root, directory)
    shutil.rmtree(root / directory)


def test_market_drops_junk_and_stray_files_and_keeps_distractors(tmp_path):
    split = read_market(DatasetFiles(synthetic_datasets.write_market1501(tmp_path)))
    assert split.query.identities.tolist() == [11, 12, 13, 14]
    assert split.gallery.identities.tolist() == [0, *np.repeat([11, 12, 13, 14], 3)]
    assert split.read_training().cameras.tolist() == [1, 2, 3] * 8


def test_read_market_rejects_two_copies_of_dataset(tmp_path):
    synthetic_datasets.write_market1501(tmp_path / "one")
    synthetic_datasets.write_market1501(tmp_path / "two")
    with pytest.raises(CrosscamError, match="one/query and two/query"):
        read_market(DatasetFiles(tmp_path))


def test_larger_distractor_sample_contains_smaller_sample(tmp_path):
    files = DatasetFiles(synthetic_datasets.write_viper(tmp_path))
    assert set(read_distractors(files, 5).names) < set(read_distractors(files, 9).names)
    with pytest.raises(CrosscamError, match="at least 33 distractor images, found 32"):
        read_distractors(files, 33)


def test_read_mars_reads_zip_and_indexes_queries_before_removing_junk(tmp_path):
    replace_with_zip(synthetic_datasets.write_mars(tmp_path), "bbox_test")
    split = read_mars(DatasetFiles(tmp_path, open_archives=True), max_frame_count=3)
    assert (split.query.identities.tolist(), split.query.cameras.tolist()) == ([11, 12, 13], [1, 1, 2])
    assert split.gallery.identities.tolist() == [0, 0, 11, 11, 12, 12, 13, 13]
    assert split.query.get_frame_names(split.query.names[0]) == [
        f"bbox_test/0011/0011C1T0001F00{n}.jpg" for n in (1, 3, 5)
    ]


def test_mars_needs_its_training_frames_only_for_fitting(tmp_path):
    shutil.rmtree(synthetic_datasets.write_mars(tmp_path) / "bbox_train")
    split = read_mars(DatasetFiles(tmp_path))
    with pytest.raises(CrosscamError, match=r"0001C1T0001F001\.jpg' under bbox_train"):
        split.read_training()


@pytest.mark.parametrize("content", [{"other": [1]}, {"query_IDX": [0]}, {"query_IDX": [99]}])
def test_read_mars_rejects_invalid_query_indices(tmp_path, content):
    savemat(synthetic_datasets.write_mars(tmp_path) / "info" / "query_IDX.mat", content)
    with pytest.raises(CrosscamError, match=r"query_IDX\.mat: expected"):
        read_mars(DatasetFiles(tmp_path))


@pytest.mark.parametrize("is_zipped", [False, True])
def test_read_cuhk03_transposes_matlab_images(tmp_path, is_zipped):
    synthetic_datasets.write_cuhk03(tmp_path)
    if is_zipped:
        replace_with_zip(tmp_path, "cuhk03_release")
    gallery = read_cuhk03(DatasetFiles(tmp_path, open_archives=True)).gallery
    assert (gallery.identities[1], gallery.cameras[1]) == (9, 2)
    assert np.array_equal(gallery.source.read_image(gallery.names[1]), synthetic_datasets.create_crop(9, 6))
    with pytest.raises(CrosscamError, match="has no image"):
        gallery.source.read_image("1_001_1_03.png")


def test_read_cuhk03_np_selects_detected_or_labeled_boxes(tmp_path):
    for box_source, identity in (("detected", 1), ("labeled", 2)):
        for directory in ("query", "bounding_box_test"):
            synthetic_datasets.write_crop(
                tmp_path / "cuhk03-np" / box_source / directory / f"000{identity}_c1_1.png", identity
            )
    assert read_cuhk03(DatasetFiles(tmp_path), "labeled").query.identities.tolist() == [2]
    assert read_cuhk03(DatasetFiles(tmp_path / "cuhk03-np" / "detected")).gallery.identities.tolist() == [1]


@pytest.mark.parametrize(
    ("write_dataset", "read_dataset"),
    [
        (synthetic_datasets.write_viper, read_viper),
        (synthetic_datasets.write_ilids, read_ilids),
        (synthetic_datasets.write_cuhk01, read_cuhk01),
    ],
)
def test_random_split_is_disjoint_and_pairs_cross_cameras(tmp_path, write_dataset, read_dataset):
    dataset = read_dataset(DatasetFiles(write_dataset(tmp_path, identity_count=13)))
    training, test = draw_random_split(dataset, seed=3)
    pairs = np.vstack([training, test])
    assert (len(training), len(test), len(set(dataset.identities[pairs[:, 0]]))) == (7, 6, 13)
    assert np.array_equal(*dataset.identities[pairs.T])
    assert np.less(*dataset.cameras[pairs.T]).all()
    assert np.array_equal(draw_random_split(dataset, seed=3).test, test)
    assert not np.array_equal(draw_random_split(dataset, seed=4).test, test)


def test_cuhk01_has_two_images_under_each_camera(tmp_path):
    assert read_cuhk01(DatasetFiles(synthetic_datasets.write_cuhk01(tmp_path, identity_count=1))).cameras.tolist() == [
        0,
        0,
        1,
        1,
    ]


@pytest.mark.parametrize(
    ("read_dataset", "expected_name"),
    [
        (read_market, "query"),
        (read_mars, "bbox_test"),
        (read_cuhk03, "cuhk-03.mat"),
        (read_viper, "cam_a"),
        (read_ilids, "Persons"),
        (read_cuhk01, "campus"),
    ],
)
def test_reader_names_expected_layout(tmp_path, read_dataset, expected_name):
    synthetic_datasets.write_crop(tmp_path / "holiday" / "beach.jpg", 1)
    with pytest.raises(CrosscamError, match=f"expected .*{expected_name}"):
        read_dataset(DatasetFiles(tmp_path))


def test_real_datasets_have_published_sizes(shared_directory):
    market = read_market(DatasetFiles(shared_directory / "data" / "market1501", open_archives=True))
    assert [len(part.names) for part in (market.read_training(), market.query, market.gallery)] == [12936, 3368, 15913]
    split = draw_random_split(read_viper(DatasetFiles(shared_directory / "data" / "viper" / "VIPeR.zip")), seed=0)
    assert split.training.shape == split.test.shape == (316, 2)
