"""The base classes of the training objectives."""

import torch
from torch import Tensor, nn

from crosscam.networks.pse import PoseSensitiveNetwork
from crosscam.training.augment import augment_crops
from crosscam.training.forward import run_network
from crosscam.training.losses import compute_view_loss
from crosscam.training.recipe import Recipe, Stage

_VIEW_LOSS_WEIGHT = 0.3


class Objective(nn.Module):
    """`forward(augmentation_strength)` draws a batch and returns its loss.

    It must not synchronise with the host or create tensors from host data, because it runs in a CUDA graph.
    """

    def begin_stage(self, stage: Stage) -> None:
        """Let the stage's parts learn, and freeze the others."""
        self.train()

    def get_layer_depths(self) -> dict[Tensor, int]:
        """Return the exponent of `layer_decay` for each parameter where it is not zero."""
        return {}


class EmbedderObjective(Objective):
    def __init__(self, network: PoseSensitiveNetwork, recipe: Recipe, device: torch.device) -> None:
        super().__init__()
        self.network = network
        self._cpu_bfloat16, self._trains_view_only = recipe.cpu_bfloat16, False
        self._augment_crops = augment_crops
        if recipe.compile and device.type == "cuda":
            network.compile(dynamic=False)
            self._augment_crops = torch.compile(augment_crops, dynamic=False)

    def begin_stage(self, stage: Stage) -> None:
        self._trains_view_only = stage.train == ["view"]
        for name, part in self.network.named_children():
            is_trained = stage.train is None or name in stage.train
            part.train(is_trained).requires_grad_(is_trained)
        for module in self.network.get_frozen_modules():
            module.eval().requires_grad_(False)

    def get_layer_depths(self) -> dict[Tensor, int]:
        return self.network.get_layer_depths()

    def embed_augmented(self, images: Tensor, augmentation_strength: Tensor) -> tuple[Tensor, Tensor]:
        """Return unit embeddings and view logits."""
        return run_network(self.network, self._augment_crops(images, augmentation_strength)[0], self._cpu_bfloat16)

    def add_view_loss(self, embedding_loss: Tensor, view_logits: Tensor, views: Tensor) -> Tensor:
        """Return the total loss, which is the view loss alone in a stage that trains only `view`."""
        view_loss = compute_view_loss(view_logits, views)
        if self._trains_view_only:
            return view_loss
        return embedding_loss + _VIEW_LOSS_WEIGHT * view_loss if self.network.spec.views else embedding_loss
