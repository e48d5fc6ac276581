"""Joint confidence maps (section 3.2), from a small network in place of the paper's DeeperCut."""

from torch import Tensor, nn
from torch.nn import functional

from crosscam.networks.layers import create_convolution
from crosscam.networks.spec import JOINTS

POSE_INPUT_SIZE = (128, 64)
"""Height and width. The network is trained at this scale only, so crops are resized to it."""


class PoseNetwork(nn.Module):
    """Standardised crops, N × 3 × H × W, to logits of the joint maps, N × 14 × H/4 × W/4."""

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(
            create_convolution(3, 24, 5, 4), create_convolution(24, 48, 3, 2), create_convolution(48, 48)
        )
        self.coarse = nn.Sequential(
            create_convolution(48, 96, 3, 2),
            create_convolution(96, 96),
            create_convolution(96, 96, dilation=2),
            create_convolution(96, 96, dilation=2),
            create_convolution(96, 48, 1),
        )
        self.head = nn.Sequential(create_convolution(48, 48), nn.Conv2d(48, 4 * len(JOINTS), 1), nn.PixelShuffle(2))

    def forward(self, crops: Tensor) -> Tensor:
        fine = self.fine(crops)
        return self.head(fine + functional.interpolate(self.coarse(fine), scale_factor=2.0))

    def compute_confidence_maps(self, crops: Tensor) -> Tensor:
        """Return the joint maps, in [0, 1], for `crops` of any size, at a quarter of that size."""
        logits = self(functional.interpolate(crops, POSE_INPUT_SIZE, mode="bilinear"))
        return functional.interpolate(logits.sigmoid(), (crops.shape[2] // 4, crops.shape[3] // 4), mode="bilinear")
