"""A linear layer followed by a maximum over each group, as every PointNet ends."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor


def linear_max(x: Tensor, weight: Tensor) -> Tensor:
    """The maximum (G, C) over K of ``x`` (G, K, H) times ``weight`` (C, H)."""
    on_cpu = x.device.type == 'cpu' and not torch.is_autocast_enabled('cpu')
    if on_cpu and torch.is_grad_enabled() and not torch.compiler.is_compiling():
        return _SparseBackward.apply(x, weight)
    return F.linear(x, weight).amax(dim=1)


class _SparseBackward(torch.autograd.Function):
    """One row in K has a gradient for each channel, so the backward pass needs 1/K of the work."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        # Channels-last pooling is vectorised, where `max` over a middle axis is not.
        planes = F.linear(x, weight).transpose(1, 2)[..., None]
        maxima, winners = F.max_pool2d(planes, (x.shape[1], 1), return_indices=True)
        ctx.save_for_backward(x, weight, winners.flatten(1))
        return maxima.flatten(1)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
        x, weight, winners = ctx.saved_tensors
        groups, size, _ = x.shape
        rows = winners + size * torch.arange(groups)[:, None]
        grad_weight = F.embedding_bag(
            rows.T, x.detach().flatten(0, 1), mode='sum', per_sample_weights=grad.T
        )
        # Each row gathers the weights of the channels that it won.
        by_row = rows.flatten().argsort(stable=True)
        counts = rows.flatten().bincount(minlength=groups * size)
        grad_x = F.embedding_bag(
            by_row % len(weight),
            weight.detach(),
            counts.cumsum(0) - counts,
            mode='sum',
            per_sample_weights=grad.flatten()[by_row],
        )
        return grad_x.view_as(x), grad_weight
