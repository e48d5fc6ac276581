"""The reader of each benchmark, and the settings that its protocol requires."""

from pathlib import Path

from crosscam.common.dataset_files import DatasetFiles
from crosscam.datasets.cuhk03 import read_cuhk03
from crosscam.datasets.market import read_market
from crosscam.datasets.mars import read_mars
from crosscam.datasets.prid import read_prid
from crosscam.datasets.prw import PrwDataset, read_prw
from crosscam.datasets.reid_dataset import FixedSplit, ReidDataset
from crosscam.datasets.single_shot import read_cuhk01, read_ilids, read_viper
from crosscam.evaluation.choices import BoxSource, Dataset
from crosscam.reranking.choices import Method
from crosscam.reranking.dpml.colour_sift import PAPER_CROP_SIZE
from crosscam.reranking.dpml.fit import EQUAL_PATCH_WEIGHT, PatchSettings


def read_benchmark(
    dataset: Dataset, path: Path, max_frame_count: int | None, box_source: BoxSource
) -> FixedSplit | PrwDataset | ReidDataset:
    """Return the fixed split if the data set has one, or else a data set to split at random."""
    files = DatasetFiles(path, open_archives=True)
    match dataset:
        case Dataset.market1501:
            return read_market(files)
        case Dataset.mars:
            return read_mars(files, max_frame_count)
        case Dataset.cuhk03:
            return read_cuhk03(files, box_source)
        case Dataset.prid:
            return read_prid(files)
        case Dataset.prw:
            return read_prw(files)
        case Dataset.viper:
            return read_viper(files)
        case Dataset.ilids:
            return read_ilids(files)
        case _:
            return read_cuhk01(files)


def get_crop_size(dataset: Dataset) -> tuple[int, int]:
    return (160, 60) if dataset is Dataset.cuhk01 else PAPER_CROP_SIZE


def get_patch_settings(
    dataset: Dataset, method: Method, dimension_count: int | None, metric_count: int | None
) -> PatchSettings:
    if dataset is Dataset.ilids:
        metric_count = metric_count or 1  # as in the paper: 60 pairs are too few for one metric per location
    is_training_data = dataset is not Dataset.viper  # see the model card; MARS has Market's identities
    return PatchSettings(method, dimension_count, metric_count, EQUAL_PATCH_WEIGHT if is_training_data else None)
