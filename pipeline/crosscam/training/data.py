"""A training set: the union of one or more data sets, held whole on the device."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, fields
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor

from crosscam.common.dataset_files import DatasetFiles, get_base_name
from crosscam.datasets.market import TRAIN_DIRECTORY, read_market_split
from crosscam.datasets.named_crops import read_named_crops
from crosscam.datasets.reid_dataset import ReidDataset, read_identity_directories
from crosscam.errors import CrosscamError
from crosscam.training.annotations import read_views

UNKNOWN_VIEW = -1
CROP_HEIGHT, CROP_WIDTH = 128, 64
_MAX_IDENTITIES_PER_DIRECTORY = 10


@dataclass(frozen=True)
class TrainingSet:
    """Each field has one row for each crop."""

    crops: Tensor
    """uint8 RGB, N × 3 × 128 × 64."""
    identities: Tensor
    """Counted from zero, without gaps. An unlabelled crop has an identity of its own."""
    cameras: Tensor
    """No two data sets share an identity or a camera."""
    views: Tensor
    """Indices into `VIEWS`, or `UNKNOWN_VIEW`."""
    is_labelled: Tensor
    dataset_indices: Tensor
    dataset_weights: Tensor
    """The sampling weight of the crop's data set."""

    def split_held_out(self, held_out_count: int) -> tuple["TrainingSet", "TrainingSet"]:
        """Return the crops to train on and those of the held-out identities, which do not depend on the seed."""
        labelled_identities = self.identities[self.is_labelled].unique().cpu()
        if held_out_count and held_out_count > len(labelled_identities) - 2:
            raise CrosscamError(
                f"cannot hold out {held_out_count} of {len(labelled_identities)} people: training needs at least two"
            )
        held_out_identities = labelled_identities[
            torch.randperm(len(labelled_identities), generator=torch.Generator().manual_seed(0))[:held_out_count]
        ]
        is_held_out = torch.isin(self.identities, held_out_identities.to(self.identities.device))
        return self.select_rows(~is_held_out), self.select_rows(is_held_out)

    def select_rows(self, mask: Tensor) -> "TrainingSet":
        if mask.all():
            return self
        columns = {field.name: getattr(self, field.name)[mask] for field in fields(self)}
        return TrainingSet(**columns | {"identities": columns["identities"].unique(return_inverse=True)[1]})


def read_dataset(path: Path) -> ReidDataset:
    """Read the data set at `path`: Market-1501, one directory of named crops, or a directory for each person."""
    files = DatasetFiles(path)
    if files.list_images(TRAIN_DIRECTORY):
        return read_market_split(files, TRAIN_DIRECTORY)
    images = [name for name in files.list_images() if not get_base_name(name).startswith("-1_c")]  # Market's junk boxes
    named_crops = read_named_crops(files)
    directory_count = len({name.rpartition("/")[0] for name in images})
    if directory_count == 1 and named_crops.names:
        if unmatched := sorted(set(images) - set(named_crops.names)):
            raise CrosscamError(
                f"{path / unmatched[0]} is not named like the other crops, such as {named_crops.names[0]}"
            )
        return named_crops
    if (
        named_crops.names == images
        and len(set(named_crops.identities)) > _MAX_IDENTITIES_PER_DIRECTORY * directory_count
    ):
        raise CrosscamError(
            f"{path} holds several data sets: give one of them, or list them in the recipe's 'datasets'"
        )
    return read_identity_directories(files)


def load_training_set(
    path: Path, dataset_weights: Mapping[str, float], views_path: Path | None, device: torch.device
) -> TrainingSet:
    """Load the data sets inside `path` that `dataset_weights` names, or `path` itself if it names none."""
    weights = dataset_weights or {"": 1.0}
    if dataset_weights and not path.is_dir():
        raise CrosscamError(f"{path} must be a directory that holds the recipe's datasets: {', '.join(weights)}")
    datasets = {name: read_dataset(path / name) for name in weights}
    view_labels = read_views(views_path) if views_path else {}
    views = [
        view_labels.get(f"{name}/{image}", view_labels.get(image, UNKNOWN_VIEW))
        for name, dataset in datasets.items()
        for image in map(get_base_name, dataset.names)
    ]
    if views_path and set(views) == {UNKNOWN_VIEW}:
        raise CrosscamError(f"{views_path} names none of the images in {path}")
    dataset_indices = np.repeat(np.arange(len(datasets)), [len(dataset.names) for dataset in datasets.values()])
    identities = np.concatenate([dataset.identities for dataset in datasets.values()])
    cameras = np.concatenate([dataset.cameras for dataset in datasets.values()])

    def renumber_labels(labels: np.ndarray) -> Tensor:
        pairs = np.stack([dataset_indices, labels], 1)
        return torch.as_tensor(np.unique(pairs, axis=0, return_inverse=True)[1].ravel(), device=device)

    return TrainingSet(
        crops=torch.as_tensor(_decode_crops(list(datasets.values())), device=device).permute(0, 3, 1, 2),
        identities=renumber_labels(identities),
        cameras=renumber_labels(cameras),
        views=torch.as_tensor(views, device=device),
        is_labelled=torch.as_tensor(identities >= 0, device=device),
        dataset_indices=torch.as_tensor(dataset_indices, device=device),
        dataset_weights=torch.tensor(list(weights.values()))[dataset_indices].to(device),
    )


def _decode_crops(datasets: list[ReidDataset]) -> np.ndarray:
    sources = [(dataset.source, name) for dataset in datasets for name in dataset.names]
    crops = np.empty((len(sources), CROP_HEIGHT, CROP_WIDTH, 3), np.uint8)

    def decode_crop(index: int) -> None:
        files, name = sources[index]
        crops[index] = cv2.resize(files.read_image(name), (CROP_WIDTH, CROP_HEIGHT), interpolation=cv2.INTER_AREA)

    with ThreadPoolExecutor(8) as executor:
        list(executor.map(decode_crop, range(len(sources))))
    return crops
