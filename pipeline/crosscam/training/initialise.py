"""The networks that training starts from."""

from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn

from crosscam.errors import CrosscamError
from crosscam.networks.layers import find_normalised_convolutions
from crosscam.networks.pose import PoseNetwork
from crosscam.networks.pse import PoseSensitiveNetwork
from crosscam.networks.spec import SHIPPED_WEIGHTS, read_spec
from crosscam.networks.weights import build_network
from crosscam.training.recipe import Recipe

_MAX_KERNEL_RMS = 0.04


def create_initial_network(recipe: Recipe) -> PoseSensitiveNetwork:
    try:
        network = build_network(recipe.network, imagenet=recipe.start_from == "imagenet")
    except OSError as error:
        raise CrosscamError(f"cannot download the pretrained {recipe.network.architecture} trunk: {error}") from None
    start_path = SHIPPED_WEIGHTS if recipe.start_from == "shipped" else recipe.start_from
    if isinstance(start_path, Path):
        if read_spec(start_path).architecture != recipe.network.architecture:
            raise CrosscamError(f"{start_path} is not a {recipe.network.architecture} network")
        shapes = {name: value.shape for name, value in network.state_dict().items()}
        matching_tensors = {
            name: value for name, value in load_file(start_path).items() if shapes.get(name) == value.shape
        }
        network.load_state_dict(matching_tensors, strict=False)
    has_loaded_pose = isinstance(start_path, Path) and read_spec(start_path).pose
    if network.pose is not None and (recipe.pose_from or not has_loaded_pose):
        network.pose = load_pose_network(recipe)
    _shrink_kernels(network)
    return network


def load_pose_network(recipe: Recipe) -> PoseNetwork:
    path, pose = recipe.pose_from or SHIPPED_WEIGHTS, PoseNetwork()
    try:
        state = load_file(path)
        pose.load_state_dict({name: state[f"pose.{name}"] for name in pose.state_dict()})
    except FileNotFoundError:
        raise CrosscamError(f"pose_from: {path} does not exist") from None
    except (SafetensorError, OSError, KeyError):
        raise CrosscamError(f"pose_from: {path} holds no pose network written by `crosscam train pose`") from None
    return pose


@torch.no_grad()
def _shrink_kernels(network: nn.Module) -> None:
    """Scale down the kernels that feed a batch normalisation, without changing the network's function.

    A step of fixed size rotates a large kernel less, and timm's ResNet kernels are five times as large as new ones.
    Without this, the trunk barely changes at a learning rate that suits the other layers.
    """
    for convolution, norm, name in find_normalised_convolutions(network):
        if not name.startswith("pose."):
            assert norm.running_mean is not None and norm.running_var is not None
            factor = min(1.0, _MAX_KERNEL_RMS / float(convolution.weight.square().mean().sqrt()))
            convolution.weight.mul_(factor)
            norm.running_mean.mul_(factor)
            norm.running_var.add_(norm.eps).mul_(factor**2).sub_(norm.eps).clamp_(min=0)
