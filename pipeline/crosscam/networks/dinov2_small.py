"""The `dinov2` architecture: DINOv2-small with an embedding head, in the parameter layout of transformers."""

from torch import Tensor, nn

from crosscam.common.process_state import isolate_imports
from crosscam.inference.model_files import find_model
from crosscam.networks.pse import NetworkOutputs, PoseSensitiveNetwork
from crosscam.networks.spec import NetworkSpec
from crosscam.networks.vit import pool_tokens

with isolate_imports():
    from transformers import Dinov2Config, Dinov2Model

_REPOSITORY = "facebook/dinov2-small"


class Dinov2SmallNetwork(PoseSensitiveNetwork):
    def __init__(self, spec: NetworkSpec, imagenet: bool) -> None:
        super().__init__(spec.model_copy(update={"pose": False, "views": False}))
        self.middle = (
            Dinov2Model.from_pretrained(find_model(_REPOSITORY) or _REPOSITORY).float().train()
            if imagenet
            else Dinov2Model(Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=518))
        )
        self.embedding_size = 768
        self.head = nn.BatchNorm1d(self.embedding_size)

    def forward(self, rgb: Tensor) -> NetworkOutputs:
        return pool_tokens(self.middle(self.standardise(rgb)).last_hidden_state, self.head, self.spec)
