"""ViT-B with an embedding head: a teacher for the compact network, or the embedder of a site with a GPU."""

import torch
from torch import Tensor, nn

from crosscam.networks.layers import Standardise
from crosscam.networks.pretrained import create_vit_trunk
from crosscam.networks.pse import NetworkOutputs, PoseSensitiveNetwork
from crosscam.networks.spec import VIEWS, NetworkSpec


class VitNetwork(PoseSensitiveNetwork):
    """The embedding is the class token and the mean patch token, 2 × 768 values, after batch normalisation."""

    def __init__(self, spec: NetworkSpec, imagenet: bool) -> None:
        super().__init__(spec.model_copy(update={"pose": False, "views": False}))
        trunk = create_vit_trunk(spec, imagenet)
        self.standardise = Standardise(trunk.pretrained_cfg["mean"], trunk.pretrained_cfg["std"])
        self.middle = trunk
        self.embedding_size = 2 * trunk.embed_dim
        self.head = nn.BatchNorm1d(self.embedding_size, affine=False)

    def forward(self, rgb: Tensor) -> NetworkOutputs:
        tokens = self.middle(self.standardise(rgb))
        return pool_tokens(tokens.float(), self.head, self.spec)

    def get_frozen_modules(self) -> list[nn.Module]:
        return [self.middle.get_submodule("patch_embed")]

    def get_layer_depths(self) -> dict[Tensor, int]:
        blocks = list(self.middle.get_submodule("blocks").children())
        depths: dict[Tensor, int] = dict.fromkeys(self.middle.parameters(recurse=False), len(blocks))  # the tokens
        for depth, block in enumerate(reversed(blocks)):
            depths |= dict.fromkeys(block.parameters(), depth)
        return depths


def pool_tokens(tokens: Tensor, head: nn.Module, spec: NetworkSpec) -> NetworkOutputs:
    """Convert `tokens`, N × (1 + patch count) × C with the class token first, to the outputs of a network."""
    class_token, patch_tokens = tokens[:, 0], tokens[:, 1:]
    embedding = head(torch.cat([class_token, patch_tokens.mean(1)], 1))
    feature_map = patch_tokens.transpose(1, 2).unflatten(2, (spec.height // spec.stride, -1))
    return NetworkOutputs(embedding, torch.zeros_like(class_token[:, : len(VIEWS)]), feature_map)
