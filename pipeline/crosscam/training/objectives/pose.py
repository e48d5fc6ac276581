"""Training the pose network on joint positions."""

import torch
from torch import Tensor
from torch.nn import functional

from crosscam.networks.layers import Standardise
from crosscam.networks.pose import PoseNetwork
from crosscam.networks.spec import JOINTS
from crosscam.training.augment import augment_crops
from crosscam.training.objectives.base import Objective

_MIRRORED_JOINTS = [
    JOINTS.index(name.replace("left", "right") if "left" in name else name.replace("right", "left")) for name in JOINTS
]


class PoseObjective(Objective):
    def __init__(self, pose: PoseNetwork, crops: Tensor, joints: Tensor, batch_size: int) -> None:
        super().__init__()
        self.pose, self.standardise = pose, Standardise()
        self._crops, self._joints, self._batch_size = crops, joints.to(crops.device), batch_size

    def forward(self, augmentation_strength: Tensor) -> Tensor:
        rows = torch.randint(len(self._crops), (self._batch_size,), device=self._crops.device)
        images, transforms = augment_crops(self._crops[rows] / 255, augmentation_strength)
        logits = self.pose(self.standardise(images))
        targets = render_joint_maps(self._joints[rows], transforms, *logits.shape[2:])
        return 50 * functional.binary_cross_entropy_with_logits(logits, targets)


def render_joint_maps(joints: Tensor, transforms: Tensor, row_count: int, column_count: int) -> Tensor:
    """Return Gaussians, N × 14 × rows × columns, around `joints` after the `transforms` of `augment_crops`.

    A mirrored crop swaps its left and right joints.
    """
    xx, xy, shift_x, yx, yy, shift_y = transforms.flatten(1).T[:, :, None, None]
    determinant = xx * yy - xy * yx
    swapped = torch.stack([joints[:, :, index] for index in _MIRRORED_JOINTS], 2)
    source_x, source_y, weights = torch.where(determinant[..., None] < 0, swapped, joints).unbind(-1)
    offset_x, offset_y = 2 * source_x - 1 - shift_x, 2 * source_y - 1 - shift_y
    x, y = (yy * offset_x - xy * offset_y) / determinant, (xx * offset_y - yx * offset_x) / determinant
    rows, columns = _render_gaussians(y, row_count, 1 / 15), _render_gaussians(x, column_count, 2 / 15)
    return torch.einsum("nsj,nsjr,nsjc->njrc", weights, rows, columns).clamp(0, 1)


def _render_gaussians(centres: Tensor, cell_count: int, deviation: float) -> Tensor:
    positions = (torch.arange(cell_count, device=centres.device) + 0.5) / cell_count * 2 - 1
    return torch.exp(-0.5 * ((positions - centres[..., None]) / deviation) ** 2)
