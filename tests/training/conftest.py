import cv2
import numpy as np
import pytest
import torch

from crosscam.training.data import load_training_set


@pytest.fixture(scope="session")
def people_directory(tmp_path_factory):
    """Six people with four crops each, in a top and trousers of their own colours."""
    directory, random = tmp_path_factory.mktemp("people"), np.random.default_rng(0)
    for person in range(6):
        (directory / f"person {person}").mkdir()
        clothes = random.integers(0, 220, (2, 1, 3)).repeat(32, 0)
        for number in range(4):
            pixels = clothes + random.integers(0, 35, (64, 24, 3))
            cv2.imwrite(str(directory / f"person {person}" / f"{number}.png"), pixels.astype(np.uint8))
    return directory


@pytest.fixture(scope="session")
def training_set(people_directory):
    return load_training_set(people_directory, {}, None, torch.device("cpu"))


@pytest.fixture(autouse=True)
def seed_torch():
    torch.manual_seed(0)
