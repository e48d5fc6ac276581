"""The ResNet-18 trunk (He et al., CVPR 2016) of the compact network, with timm's parameter names.

It is defined here so that the shipped weights load without timm, which only training needs.
"""

from collections import OrderedDict

from torch import Tensor, nn

from crosscam.networks.pretrained import create_timm_trunk

_PRETRAINED_NAME = "resnet18.a1_in1k"


class _BasicBlock(nn.Module):
    def __init__(self, input_channels: int, output_channels: int, stride: int = 1) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(input_channels, output_channels, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(output_channels)
        self.act1 = nn.ReLU(inplace=True)
        self.conv2 = nn.Conv2d(output_channels, output_channels, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(output_channels)
        self.act2 = nn.ReLU(inplace=True)
        self.downsample = None
        if stride > 1:
            projection = nn.Conv2d(input_channels, output_channels, 1, stride, bias=False)
            self.downsample = nn.Sequential(projection, nn.BatchNorm2d(output_channels))
        nn.init.zeros_(self.bn2.weight)  # a new block outputs only its shortcut

    def forward(self, features: Tensor) -> Tensor:
        residual = self.bn2(self.conv2(self.act1(self.bn1(self.conv1(features)))))
        residual += features if self.downsample is None else self.downsample(features)
        return self.act2(residual)


def create_resnet18_trunk(pretrained: bool) -> nn.Module:
    """Return ResNet-18 without its last block and its classifier. Only `pretrained` needs timm."""
    layers: OrderedDict[str, nn.Module] = OrderedDict(
        conv1=nn.Conv2d(3, 64, 7, 2, 3, bias=False),
        bn1=nn.BatchNorm2d(64),
        act1=nn.ReLU(inplace=True),
        maxpool=nn.MaxPool2d(3, 2, 1),
        layer1=nn.Sequential(_BasicBlock(64, 64), _BasicBlock(64, 64)),
        layer2=nn.Sequential(_BasicBlock(64, 128, 2), _BasicBlock(128, 128)),
        layer3=nn.Sequential(_BasicBlock(128, 256, 2), _BasicBlock(256, 256)),
        layer4=nn.Sequential(_BasicBlock(256, 512, 2)),
    )
    trunk = nn.Sequential(layers)
    if pretrained:
        state = create_timm_trunk(_PRETRAINED_NAME, pretrained=True).state_dict()
        trunk.load_state_dict({name: state[name] for name in trunk.state_dict()})
    else:
        for module in trunk.modules():
            if isinstance(module, nn.Conv2d):
                nn.init.kaiming_normal_(module.weight, mode="fan_out", nonlinearity="relu")
    return trunk
