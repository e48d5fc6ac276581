"""Building, saving and loading networks."""

from pathlib import Path

from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn.utils import fuse_conv_bn_eval

from crosscam.common.extras import require_extra
from crosscam.common.files import write_atomically
from crosscam.networks.compact import CompactNetwork
from crosscam.networks.layers import find_normalised_convolutions
from crosscam.networks.paper import PaperNetwork
from crosscam.networks.pse import PoseSensitiveNetwork
from crosscam.networks.spec import VIT_BASE_ARCHITECTURES, NetworkSpec, read_spec
from crosscam.networks.vit import VitNetwork


def build_network(spec: NetworkSpec, *, imagenet: bool = False) -> PoseSensitiveNetwork:
    """Create the network for `spec`. With `imagenet`, its trunk gets pretrained weights."""
    if spec.architecture == "dinov2":
        require_extra("transformers", "the dinov2 architecture")
        from crosscam.networks.dinov2_small import Dinov2SmallNetwork  # transformers takes seconds to import

        return Dinov2SmallNetwork(spec, imagenet)
    if spec.architecture in VIT_BASE_ARCHITECTURES:
        return VitNetwork(spec, imagenet)
    return (CompactNetwork if spec.architecture == "compact" else PaperNetwork)(spec, imagenet)


def load_network(path: Path) -> PoseSensitiveNetwork:
    network = build_network(read_spec(path))
    network.load_state_dict(load_file(path))
    return network.eval()


def load_for_inference(path: Path) -> PoseSensitiveNetwork:
    """Load a network and fold its batch normalisations into the convolutions, which keep their names in an export."""
    network = load_network(path)
    for convolution, norm, name in find_normalised_convolutions(network):
        fused = fuse_conv_bn_eval(convolution, norm)
        convolution.weight, convolution.bias = fused.weight, fused.bias
        network.set_submodule(name, getattr(norm, "act", nn.Identity()))  # timm's Inception norms hold their ReLU
    return network


def save_weights(module: nn.Module, path: Path) -> None:
    """Write a safetensors file, with matrices and kernels in half precision."""
    state = {
        name: (value.half() if value.ndim > 1 else value).cpu().contiguous()
        for name, value in module.state_dict().items()
    }
    metadata = {"crosscam.network": module.spec.model_dump_json()} if isinstance(module, PoseSensitiveNetwork) else None
    with write_atomically(path) as temporary_path:
        save_file(state, temporary_path, metadata)
