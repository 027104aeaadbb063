"""On a GPU, mmcv's deformable attention calls its compiled kernel even when there is none.

That kernel also has no bfloat16. Where it is absent, mmcv's plain PyTorch version serves a GPU. On
the CPU that version is slow, as ``grid_sample`` reads one channel at a time.
"""

from functools import wraps
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from pimae import ops
from pimae.ops.kernels.mmcv import has_cuda_kernels


def _neighbours(place: Tensor, size: Tensor) -> list[tuple[Tensor, Tensor]]:
    """The index and share of the cell on either side. One that is off the map has no share."""
    place = place * size - 0.5
    low = place.detach().floor()
    return [
        (cell.int().clamp(min=0).minimum(size - 1), share * ((cell >= 0) & (cell < size)))
        for cell, share in ((low, 1 + low - place), (low + 1, place - low))
    ]


def sample_rows(value: Tensor, shapes: Tensor, places: Tensor, weights: Tensor) -> Tensor:
    """Sum bilinear samples, reading whole rows of ``value`` (B, N, heads, D), into (B, Q, heads D).

    Args:
        shapes: (V, 2), the rows and columns of each level.
        places: (B, Q, heads, V, P, 2), x and y in fractions of the map.
        weights: (B, Q, heads, V, P).
    """
    images, queries, heads = places.shape[:3]
    rows, columns = shapes.int()[..., None].unbind(1)
    cells = (rows * columns).repeat(heads, 1)
    starts = (cells.cumsum(0) - cells).int().view(heads, -1, 1)
    across = _neighbours(places[..., 0], columns)
    down = [(starts + y * columns, weights * w) for y, w in _neighbours(places[..., 1], rows)]
    bags = (images, queries * heads, -1)
    indices = torch.stack([y + x for y, _ in down for x, _ in across], dim=3).view(bags)
    shares = torch.stack([v * u for _, v in down for _, u in across], dim=3).view(bags)
    table = value.transpose(1, 2).flatten(1, 2).to(shares.dtype)
    return ops.interpolate(table, indices, shares).view(images, queries, -1)


def repair(module: Any) -> None:
    compiled = module.MultiScaleDeformableAttnFunction
    plain = module.multi_scale_deformable_attn_pytorch

    def apply(
        value: Tensor, shapes: Tensor, starts: Tensor, places: Tensor, weights: Tensor, step: int
    ) -> Tensor:
        value, weights = value.to(places.dtype), weights.to(places.dtype)
        if value.is_cuda and has_cuda_kernels():
            shapes, starts = (x.to(value.device, non_blocking=True) for x in (shapes, starts))
            return compiled.apply(value, shapes, starts, places, weights, step)
        return plain(value, shapes.tolist(), places, weights)

    def without_kernel(value: Tensor, shapes: Tensor, places: Tensor, weights: Tensor) -> Tensor:
        return (sample_rows if value.is_cpu else plain)(value, shapes, places, weights)

    module.MultiScaleDeformableAttnFunction = SimpleNamespace(apply=apply)
    module.multi_scale_deformable_attn_pytorch = wraps(plain)(without_kernel)
