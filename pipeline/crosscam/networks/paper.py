"""The paper's own networks: ResNet-50 and Inception-v4 with 17 input channels."""

import copy

import torch
from torch import Tensor, nn
from torch.nn import functional

from crosscam.networks.layers import create_convolution
from crosscam.networks.pretrained import create_timm_trunk
from crosscam.networks.pse import PoseSensitiveNetwork
from crosscam.networks.spec import JOINTS, VIEWS, NetworkSpec

EMBEDDING_SIZE = 1536


class PaperNetwork(PoseSensitiveNetwork):
    def __init__(self, spec: NetworkSpec, imagenet: bool) -> None:
        super().__init__(spec)
        if spec.architecture == "resnet50":
            get_submodule = create_timm_trunk("resnet50.a1_in1k", imagenet).get_submodule
            first_convolution, stem_layers = (
                get_submodule("conv1"),
                [get_submodule(name) for name in ("bn1", "act1", "maxpool")],
            )
            self.early = get_submodule("layer1")
            self.middle = nn.Sequential(get_submodule("layer2"), get_submodule("layer3"))
            self.late = nn.Identity()
            unit, channels = get_submodule("layer4"), 2048
            # Strides 3 and 2 on a 28 × 28 map, as in the authors' released network; the paper prints 2 and 2.
            view = [nn.MaxPool2d(1, 2), create_convolution(256, 128, 5, 3), create_convolution(128, 256, 3, 2)]
        else:
            get_submodule = create_timm_trunk("inception_v4.tf_in1k", imagenet).get_submodule
            blocks = list(get_submodule("features").children())
            first_convolution, stem_layers = get_submodule("features.0.conv"), [get_submodule("features.0.bn")]
            self.early = nn.Sequential(*blocks[1:11])  # through Reduction-A
            self.middle = nn.Sequential(*blocks[11:18])
            self.late = blocks[18]
            unit, channels = nn.Sequential(*blocks[19:]), 1536  # the three Inception-C blocks
            view = [create_convolution(1024, 128, 1), create_convolution(128, 256, 3, 2)]
        assert isinstance(first_convolution, nn.Conv2d)
        self.input = _StackedInput(first_convolution, stem_layers, spec.pose)
        self.view = nn.Sequential(*view, _create_view_classifier()) if spec.views else None
        self.units = nn.ModuleList(copy.deepcopy(unit) for _ in range(len(VIEWS) if spec.views else 1))
        self.head = _PooledHead(channels)
        self.embedding_size = EMBEDDING_SIZE


def _create_view_classifier() -> nn.Module:
    return nn.Sequential(
        nn.AdaptiveAvgPool2d(5),  # the identity for ResNet-50 at 224 × 224
        nn.Conv2d(256, 1024, 5),
        nn.ReLU(),
        nn.Flatten(),
        nn.Dropout(0.2),
        nn.Linear(1024, len(VIEWS)),
    )


class _StackedInput(nn.Module):
    """Section 3.2: one more input channel for each joint, in a randomly initialised first layer."""

    def __init__(self, first_convolution: nn.Conv2d, stem_layers: list[nn.Module], pose: bool) -> None:
        super().__init__()
        if pose:
            kernel, stride, padding = (
                first_convolution.kernel_size[0],
                first_convolution.stride[0],
                int(first_convolution.padding[0]),
            )
            first_convolution = nn.Conv2d(
                3 + len(JOINTS), first_convolution.out_channels, kernel, stride, padding, bias=False
            )
        self.layers = nn.Sequential(first_convolution, *stem_layers)

    def forward(self, crops: Tensor, joint_maps: Tensor | None) -> Tensor:
        if joint_maps is not None:
            crops = torch.cat([crops, functional.interpolate(joint_maps, scale_factor=4.0, mode="bilinear")], 1)
        return self.layers(crops)


class _PooledHead(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.project = nn.Linear(channels, EMBEDDING_SIZE, bias=False)
        self.neck = nn.BatchNorm1d(EMBEDDING_SIZE)

    def forward(self, middle: Tensor, fused: Tensor) -> Tensor:
        return self.neck(self.project(fused.mean((2, 3))))
