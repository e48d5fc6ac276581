import numpy as np
import pytest

from crosscam.embedding.fidelity import compute_fidelity


def create_crop(colour, height=128):
    return np.full((height, max(height // 3, 1), 3), colour, np.uint8)


def test_large_bright_colour_crop_has_full_fidelity():
    assert compute_fidelity(create_crop((150, 90, 60))) == 1


@pytest.mark.parametrize(
    ("colour", "height"),
    [((150, 90, 60), 32), ((30, 18, 12), 128), ((120, 120, 120), 128), ((255, 255, 255), 128), ((0, 0, 0), 1)],
    ids=["small", "dark", "grey", "white", "one black pixel"],
)
def test_degraded_crop_has_lower_positive_fidelity(colour, height):
    assert 0 < compute_fidelity(create_crop(colour, height)) < 0.6
