"""Muon (Jordan et al., 2024) for convolution kernels: momentum, orthogonalised by a Newton-Schulz iteration.

`torch.optim.Muon` takes only matrices, and always iterates in bfloat16, which most CPUs emulate.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

_MOMENTUM = 0.95
_UPDATE_RMS = 0.2  # about that of AdamW, so that both share a learning rate
_ITERATION_COUNT = 5
_LINEAR, _CUBIC, _QUINTIC = 3.4445, -4.775, 2.0315


class Muon(torch.optim.Optimizer):
    """Each parameter group gives its `weight_decay`, and its `lr` as a tensor, so that a step fits a CUDA graph."""

    def __init__(self, parameter_groups: Iterable[dict[str, Any]]) -> None:
        super().__init__(parameter_groups, {})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            kernels_by_shape = defaultdict(list)
            for kernel in group["params"]:
                if kernel.grad is not None:
                    kernels_by_shape[kernel.shape].append(kernel)
            for shape, kernels in kernels_by_shape.items():
                updates = orthogonalise_matrices(torch.stack([self._update_momentum(kernel) for kernel in kernels]))
                updates *= _UPDATE_RMS * max(updates.shape[1:]) ** 0.5
                for kernel, update in zip(kernels, updates, strict=True):
                    kernel.sub_(group["lr"] * (update.reshape(shape) + group["weight_decay"] * kernel))

    def _update_momentum(self, kernel: Tensor) -> Tensor:
        """Return the Nesterov direction, as a matrix with one row for each output channel."""
        assert kernel.grad is not None
        gradient, state = kernel.grad.flatten(1), self.state[kernel]
        if not state:
            state["momentum"] = torch.zeros_like(gradient)
        return gradient.lerp(state["momentum"].lerp_(gradient, 1 - _MOMENTUM), _MOMENTUM)


def orthogonalise_matrices(matrices: Tensor) -> Tensor:
    """Move the singular values of each matrix in a stack to about 1, and keep its singular vectors."""
    is_tall = matrices.shape[1] > matrices.shape[2]
    wide = (matrices.mT if is_tall else matrices).to(torch.bfloat16 if matrices.is_cuda else torch.float32)
    wide = wide / (wide.norm(dim=(1, 2), keepdim=True) + 1e-7)
    wide = iterate_on_matrices(wide) if wide.is_cuda else iterate_on_gram_matrices(wide)
    return (wide.mT if is_tall else wide).float()


def iterate_on_matrices(wide: Tensor) -> Tensor:
    """Run the Newton-Schulz iteration as published, which is stable in bfloat16."""
    for _ in range(_ITERATION_COUNT):
        gram = wide @ wide.mT
        wide = _LINEAR * wide + (_CUBIC * gram + _QUINTIC * gram @ gram) @ wide
    return wide


def iterate_on_gram_matrices(wide: Tensor) -> Tensor:
    """Run the same iteration on the Gram matrices: under half the work for a 3 × 3 kernel, but it needs float32."""
    gram = wide @ wide.mT
    product = identity = torch.eye(wide.shape[1])
    for iteration in range(_ITERATION_COUNT):
        factor = _LINEAR * identity + _CUBIC * gram + _QUINTIC * gram @ gram
        product = factor @ product if iteration else factor
        if iteration + 1 < _ITERATION_COUNT:
            gram = factor @ gram @ factor
    return product @ wide
