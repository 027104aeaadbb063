"""PointNet++'s set abstraction, channels last."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pimae.layers.dropout import dropout
from pimae.layers.pooling import linear_max, narrow_linear
from pimae.ops import ball_query, farthest_point_sample, group

_ROWS_IN_CACHE = 8192


class NormedLinear(nn.Module):
    """A bias-free linear layer, batch norm over every leading axis, ReLU and dropout."""

    def __init__(self, inputs: int, outputs: int, dropout: float = 0.0):
        super().__init__()
        self.dropout = dropout
        self.linear = nn.Linear(inputs, outputs, bias=False)
        self.norm = nn.BatchNorm1d(outputs)

    def forward(self, x: Tensor) -> Tensor:
        return dropout(_activate(self.linear(x), self.norm), self.dropout, self.training)


class Layer(NamedTuple):
    """A :class:`NormedLinear` by its parts, wherever a model holds them."""

    weight: Tensor  # (outputs, inputs)
    norm: Any  # a batch norm of rows


def _activate(x: Tensor, norm: nn.Module) -> Tensor:
    return F.relu(norm(x.flatten(0, -2)), inplace=True).view(x.shape)


@torch.autocast('cpu', enabled=False)
def _pool_folded(x: Tensor, layer: Layer) -> Tensor:
    """``layer(x).amax(1)`` of (G, K, C), without ever holding the layer's whole output.

    Batch norm's statistics follow from the first two moments of the layer's input. Its scale then
    goes into the weights, and its shift and the ReLU can follow the maximum.
    """
    weight, norm = layer
    parts = x.float().split(max(_ROWS_IN_CACHE // x.shape[1], 1))
    mean, variance = norm.running_mean, norm.running_var
    if norm.training:
        rows, count = [part.flatten(0, 1) for part in parts], x.shape[0] * x.shape[1]
        mean = weight @ torch.stack([part.sum(0) for part in rows]).sum(0) / count
        # Both factors have the same gradient, so one is worked out and doubled.
        products = torch.stack([part.T @ part.detach() for part in rows]).sum(0) / count
        products = 2 * products - products.detach()
        variance = ((weight @ products * weight).sum(1) - mean.square()).clamp(min=0)
        norm.running_mean.lerp_(mean.detach(), norm.momentum)
        norm.running_var.lerp_(variance.detach() * count / (count - 1), norm.momentum)
        norm.num_batches_tracked += 1
    scale = norm.weight * torch.rsqrt(variance + norm.eps)
    scaled = weight * scale[:, None]
    return (
        torch.cat([linear_max(part, scaled) for part in parts]) + norm.bias - mean * scale
    ).relu()


def pool_neighbours(
    layers: Sequence[Layer], offsets: Tensor, features: Tensor, neighbours: Tensor
) -> Tensor:
    """Pass each neighbour through two or more ``layers``, and take the maxima (B, Q, C).

    Args:
        offsets: (B, Q, K, 3) from each centre to its neighbours.
        features: (B, N, F) of all points.
        neighbours: (B, Q, K) indices into the points.
    """
    first, *middle, last = layers
    wide = features.shape[-1] >= len(first.weight)
    if wide:  # A point is in many groups, so project its features before copying them.
        features = F.linear(features, first.weight[:, 3:])
    on_cpu = offsets.device.type == 'cpu' and not torch.compiler.is_compiling()
    # Without batch statistics the groups are independent, and a few at a time stay in cache.
    step = offsets.shape[1]
    if on_cpu and not any(layer.norm.training for layer in layers):
        step = max(_ROWS_IN_CACHE // neighbours[:, 0].numel(), 1)

    pooled = []
    for offset, near in zip(offsets.split(step, 1), neighbours.split(step, 1), strict=True):
        x = group(features, near)
        if wide:
            x = x + narrow_linear(offset, first.weight[:, :3])
        else:
            x = narrow_linear(torch.cat([offset, x], dim=-1), first.weight)
        x = _activate(x, first.norm)
        for layer in middle:
            x = _activate(F.linear(x, layer.weight), layer.norm)
        if on_cpu:
            pooled.append(_pool_folded(x.flatten(0, 1), last).unflatten(0, x.shape[:2]))
        else:
            pooled.append(_activate(F.linear(x, last.weight), last.norm).max(dim=2).values)
    return torch.cat(pooled, dim=1)


class PointPool(nn.Module):
    """An MLP on each neighbour's offset and features, then the maximum over the neighbours.

    Args:
        features: Channels per point, besides its position.
        widths: The outputs of two or more layers.
    """

    def __init__(self, features: int, widths: Sequence[int]):
        super().__init__()
        layers = [NormedLinear(*io) for io in pairwise([3 + features, *widths])]
        for layer in layers:
            nn.init.kaiming_normal_(layer.linear.weight)
        self.layers: Any = nn.ModuleList(layers)

    def forward(self, offsets: Tensor, features: Tensor, neighbours: Tensor) -> Tensor:
        """See :func:`pool_neighbours`."""
        layers = [Layer(layer.linear.weight, layer.norm) for layer in self.layers]
        return pool_neighbours(layers, offsets, features, neighbours)


class SetAbstraction(nn.Module):
    """Describe the balls around ``count`` well-spread points.

    Args:
        radius: Of each ball, in metres. Offsets are divided by it.
        neighbours: Points per ball.
        widths: As for :class:`PointPool`.
        features: As for :class:`PointPool`.
    """

    def __init__(
        self, count: int, radius: float, neighbours: int, widths: Sequence[int], features: int = 0
    ):
        super().__init__()
        self.count = count
        self.radius = radius
        self.neighbours = neighbours
        self.pool = PointPool(features, widths)

    def forward(self, xyz: Tensor, features: Tensor) -> tuple[Tensor, Tensor]:
        """From (B, N, 3) and (B, N, F) to (B, count, 3) centres and (B, count, C) features."""
        centres = group(xyz, farthest_point_sample(xyz, self.count))
        neighbours = ball_query(centres, xyz, self.radius, self.neighbours)
        offsets = (group(xyz, neighbours) - centres[:, :, None]) / self.radius
        return centres, self.pool(offsets, features, neighbours)
