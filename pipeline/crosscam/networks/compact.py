"""The default network: most of a ResNet-18, with light view units and a striped head."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from crosscam.networks.layers import create_convolution
from crosscam.networks.pse import PoseSensitiveNetwork
from crosscam.networks.resnet import create_resnet18_trunk
from crosscam.networks.spec import JOINTS, VIEWS, NetworkSpec

EMBEDDING_SIZE = 512


class CompactNetwork(PoseSensitiveNetwork):
    def __init__(self, spec: NetworkSpec, imagenet: bool) -> None:
        super().__init__(spec)
        get_submodule = create_resnet18_trunk(imagenet).get_submodule
        self.input = _Input(nn.Sequential(*map(get_submodule, ("conv1", "bn1", "act1", "maxpool"))), spec.pose)
        self.early = get_submodule("layer1")
        instance_norm = _HalfInstanceNorm(64) if spec.instance_norm else nn.Identity()
        self.middle = nn.Sequential(instance_norm, get_submodule("layer2"), get_submodule("layer3"))
        self.late = get_submodule("layer4.0")
        for module in self.late.modules():
            if isinstance(module, nn.Conv2d):
                module.stride = (1, 1)
        self.view = _create_view_branch(spec) if spec.views else None
        self.units = nn.ModuleList(_ViewUnit(512) for _ in range(len(VIEWS) if spec.views else 1))
        stripe_size = EMBEDDING_SIZE * 3 // 4 // max(spec.stripes, 1)
        part_sizes = [EMBEDDING_SIZE - stripe_size * spec.stripes] + [stripe_size] * spec.stripes
        self.head = _StripedHead(256, 512, part_sizes)
        self.embedding_size = EMBEDDING_SIZE

    def build_feature_map(self, early: Tensor, middle: Tensor, fused: Tensor) -> Tensor:
        """Concatenate colour and texture (64 channels), parts (256) and identity (512), in cells of 16 pixels."""
        return torch.cat([functional.avg_pool2d(early, 4), middle, fused], 1)


class _Input(nn.Module):
    """Adds the joint maps after the stem. The paper stacks them on the image, at 16 times the pixels."""

    def __init__(self, stem: nn.Module, pose: bool) -> None:
        super().__init__()
        self.stem = stem
        if pose:
            self.joints = nn.Conv2d(len(JOINTS), 64, 3, padding=1, bias=False)
            nn.init.normal_(self.joints.weight, std=0.02)

    def forward(self, crops: Tensor, joint_maps: Tensor | None) -> Tensor:
        features = self.stem(crops)
        return features if joint_maps is None else features + self.joints(joint_maps)


class _HalfInstanceNorm(nn.Module):
    """Instance normalisation of half of the channels; the others keep true colour (Pan et al., IBN-Net, 2018)."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.norm = nn.GroupNorm(channels // 2, channels // 2, eps=1e-2)

    def forward(self, features: Tensor) -> Tensor:
        half_count = self.norm.num_channels
        return torch.cat([self.norm(features[:, :half_count]), features[:, half_count:]], 1)


def _create_view_branch(spec: NetworkSpec) -> nn.Module:
    cell_count = -(-spec.height // 32) * -(-spec.width // 32)
    return nn.Sequential(
        create_convolution(64, 48, 3, 2),
        create_convolution(48, 96, 3, 2),
        create_convolution(96, 96, 3, 2),
        nn.Flatten(),
        nn.Dropout(0.2),
        nn.Linear(96 * cell_count, len(VIEWS)),
    )


class _ViewUnit(nn.Module):
    def __init__(self, channels: int, width: int = 128) -> None:
        super().__init__()
        output_layer = create_convolution(width, channels, 1, relu=False)
        nn.init.constant_(output_layer.get_parameter("1.weight"), 0.1)  # starts close to the identity function
        self.body = nn.Sequential(
            create_convolution(channels, width, 1), create_convolution(width, width), output_layer
        )

    def forward(self, features: Tensor) -> Tensor:
        return functional.relu(features + self.body(features))


class _StripedHead(nn.Module):
    def __init__(self, middle_channels: int, fused_channels: int, part_sizes: list[int]) -> None:
        super().__init__()
        self.whole = nn.Linear(fused_channels, part_sizes[0], bias=False)
        self.stripes = nn.ModuleList(
            nn.Linear(middle_channels + fused_channels, size, bias=False) for size in part_sizes[1:]
        )
        self.neck = nn.BatchNorm1d(sum(part_sizes))

    def forward(self, middle: Tensor, fused: Tensor) -> Tensor:
        # Generalised-mean pooling with exponent 3, in single precision because cubes overflow half.
        rows = torch.cat([fused, middle], 1).float()
        rows = (rows * rows * rows).mean(3)
        regions = [rows[:, : self.whole.in_features]]
        height, stripe_count = int(rows.shape[2]), len(self.stripes)
        regions += [
            rows[:, :, height * index // stripe_count : height * (index + 1) // stripe_count]
            for index in range(stripe_count)
        ]
        parts = [
            projection(region.mean(2).clamp(min=1e-9).pow(1 / 3).to(fused.dtype))
            for projection, region in zip([self.whole, *self.stripes], regions, strict=True)
        ]
        return self.neck(torch.cat(parts, 1))
