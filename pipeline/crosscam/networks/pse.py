"""The layout that every pose-sensitive network shares (figure 2 of the paper)."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from crosscam.networks.layers import Standardise
from crosscam.networks.pose import PoseNetwork
from crosscam.networks.spec import VIEWS, NetworkSpec


class NetworkOutputs(NamedTuple):
    embedding: Tensor
    """N × D, not yet of unit length."""
    view_logits: Tensor
    """N × 3; all zero where the network has no view branch."""
    feature_map: Tensor
    """N × C × rows × columns, from which patch features are made."""


class PoseSensitiveNetwork(nn.Module):
    """RGB crops in [0, 1], N × 3 × height × width, to `Outputs`.

    The children's names are the parts that a training stage can choose: `input`, `early`, `middle`, `late`,
    `view`, `units` and `head`. The `pose` network is trained separately and stays frozen.
    """

    input: nn.Module
    """(standardised crops, joint maps or None) to the first feature map."""
    early: nn.Module
    """Up to the map that the view branch reads."""
    middle: nn.Module
    late: nn.Module
    view: nn.Module | None
    units: nn.ModuleList
    head: nn.Module
    """(middle map, fused map) to the embedding."""
    embedding_size: int

    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__()
        self.spec = spec
        self.standardise = Standardise()
        self.pose = PoseNetwork() if spec.pose else None

    def forward(self, rgb: Tensor) -> NetworkOutputs:
        crops = self.standardise(rgb)
        early = self.early(self.input(crops, None if self.pose is None else self.pose.compute_confidence_maps(crops)))
        middle = self.middle(early)
        late = self.late(middle)
        if self.view is None:
            view_logits = torch.zeros_like(late[:, : len(VIEWS), 0, 0])
            fused = self.units[0](late)
        else:
            view_logits = self.view(early)
            fused = self._mix_units(late, view_logits.detach().softmax(1))
        return NetworkOutputs(self.head(middle, fused), view_logits, self.build_feature_map(early, middle, fused))

    def build_feature_map(self, early: Tensor, middle: Tensor, fused: Tensor) -> Tensor:
        return middle

    def get_frozen_modules(self) -> list[nn.Module]:
        """Return the modules that no training stage changes."""
        return [] if self.pose is None else [self.pose]

    def get_layer_depths(self) -> dict[Tensor, int]:
        """Return, for layer-wise learning rate decay, the number of blocks after each parameter that has any."""
        return {}

    def _mix_units(self, late: Tensor, view_weights: Tensor) -> Tensor:
        """Weight each unit's feature map, and so its gradient, by the probability of its view (section 3.1)."""
        weights = view_weights.to(late.dtype)[:, :, None, None, None]
        front, side, back = (unit(late) * weights[:, index] for index, unit in enumerate(self.units))
        return front + side + back
