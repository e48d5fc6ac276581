"""Layers that the networks share."""

import itertools
from collections.abc import Sequence

from torch import Tensor, nn, tensor

from crosscam.networks.spec import IMAGENET_DEVIATION, IMAGENET_MEAN


def create_convolution(
    input_channels: int,
    output_channels: int,
    kernel_size: int = 3,
    stride: int = 1,
    *,
    dilation: int = 1,
    relu: bool = True,
) -> nn.Sequential:
    """Return a padded convolution with batch normalisation and, optionally, a ReLU."""
    padding = dilation * (kernel_size // 2)
    return nn.Sequential(
        nn.Conv2d(input_channels, output_channels, kernel_size, stride, padding, dilation, bias=False),
        nn.BatchNorm2d(output_channels),
        nn.ReLU(inplace=True) if relu else nn.Identity(),
    )


def find_normalised_convolutions(network: nn.Module) -> list[tuple[nn.Conv2d, nn.BatchNorm2d, str]]:
    """Return (convolution, normalisation, its name) for each convolution that a batch normalisation follows."""
    return [
        (first, second, name)
        for (_, first), (name, second) in itertools.pairwise(network.named_modules())
        if isinstance(first, nn.Conv2d) and isinstance(second, nn.BatchNorm2d)
    ]


class Standardise(nn.Module):
    """RGB in [0, 1] to zero mean and unit deviation, by default with ImageNet's statistics."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, mean: Sequence[float] = IMAGENET_MEAN, deviation: Sequence[float] = IMAGENET_DEVIATION) -> None:
        super().__init__()
        self.register_buffer("mean", tensor(mean).view(1, 3, 1, 1), persistent=False)
        self.register_buffer("deviation", tensor(deviation).view(1, 3, 1, 1), persistent=False)

    def forward(self, rgb: Tensor) -> Tensor:
        return (rgb - self.mean) / self.deviation
