"""Whole clouds made partial, to train and score completion."""

import torch
from torch import Tensor

from pimae import ops
from pimae.errors import UserError
from pimae.registry import MODELS


@MODELS.register_module()
class Holes(torch.nn.Module):
    """Cuts balls out of a cloud, then thins the rest at random.

    Args:
        hidden: The share of the points that the holes take, in equal parts.
        count: Holes in each cloud. Each is centred on a point that earlier ones have left.
    """

    def __init__(self, hidden: float = 0.6, count: int = 3):
        super().__init__()
        if not 0 <= hidden < 1 or count < 1:
            raise UserError(f'holes need 0 <= hidden < 1 and count >= 1, not {hidden} and {count}')
        self.hidden = hidden
        self.count = count

    def forward(self, points: Tensor, noise: Tensor, keep: int) -> Tensor:
        """``keep`` of ``points`` (B, N, 3), chosen by uniform ``noise`` (B, N).

        They come in random order, as the whole cloud's order tells where its other points are.
        """
        size = int(self.hidden * points.shape[1] / self.count)
        if points.shape[1] - size * self.count < keep:
            raise UserError(
                f'hiding {self.hidden:.0%} of {points.shape[1]} points leaves fewer than the '
                f'{keep} that the model takes'
            )
        points = ops.group(points, noise.argsort(dim=1))
        for _ in range(self.count):
            distances = (points - points[:, -1:]).square().sum(2)
            outside = distances.argsort(dim=1, stable=True)[:, size:]
            points = ops.group(points, outside.sort(dim=1).values)
        return points[:, :keep]
