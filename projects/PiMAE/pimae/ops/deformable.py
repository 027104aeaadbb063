"""The sums of deformable attention on the CPU, reading all channels of a cell at once."""

from typing import Any

import numba
import numpy as np
import torch
import torch.nn.functional as F
from numpy import float32, int32, ndarray
from torch import Tensor

from pimae.ops.parallel import compiled, spread


def sample_levels(value: Tensor, shapes: Tensor, places: Tensor, weights: Tensor) -> Tensor:
    """Sum bilinear samples of ``value`` (B, N, heads, D) into (B, Q, heads D). All are float32.

    Args:
        shapes: (V, 2), the rows and columns of the levels that lie end to end in ``value``.
        places: (B, Q, heads, V, P, 2), x and y in fractions of the map. Off the map is zero.
        weights: (B, Q, heads, V, P).
    """
    images, queries, heads, _, points = weights.shape
    cells = shapes.prod(1)
    fits = value.shape[:3] == (images, cells.sum(), heads) and shapes.min() > 0
    if not fits or places.shape != (images, queries, heads, len(shapes), points, 2):
        sizes = [tuple(x.shape) for x in (value, places, weights)]
        raise ValueError(f'values, places and weights of {sizes} do not fit {shapes.tolist()}')
    maps = torch.stack([*shapes.T, cells.cumsum(0) - cells]).repeat_interleave(points, 1)
    # Each head is one job, whose cells lie side by side and are written by no other.
    jobs = (x.transpose(1, 2).flatten(0, 1).contiguous() for x in (value, places, weights))
    sums = _SampleLevels.apply(*jobs, maps.int().repeat(1, queries).numpy())
    return sums.unflatten(0, (images, heads)).transpose(1, 2).flatten(2)


@numba.njit(inline='always')
def _sides(place: float32, size: int32) -> tuple:
    """The cell on either side of ``place``, their shares, and the shares' derivatives."""
    at, edge = place * float32(size) - float32(0.5), float32(size)
    low = np.floor(at)
    has_low, has_high = (low >= 0) & (low < edge), (low >= -1) & (low < edge - float32(1))
    cells = (
        int32(low if has_low else float32(0)),
        int32(low + float32(1) if has_high else float32(0)),
    )
    slopes = -float32(has_low), float32(has_high)
    return cells, ((at - low - float32(1)) * slopes[0], (at - low) * slopes[1]), slopes


@compiled
def _find_corners(
    xy: ndarray, weights: ndarray, maps: ndarray, cells: ndarray, shares: ndarray
) -> None:
    """The four ``cells`` and ``shares`` (4 S,) of S samples, whose ``maps`` are (3, S)."""
    for s in range(len(weights)):
        columns, u, _ = _sides(xy[2 * s], maps[1, s])
        rows, v, _ = _sides(xy[2 * s + 1], maps[0, s])
        top, bottom = maps[2, s] + rows[0] * maps[1, s], maps[2, s] + rows[1] * maps[1, s]
        upper, lower = weights[s] * v[0], weights[s] * v[1]
        cells[4 * s], shares[4 * s] = top + columns[0], upper * u[0]
        cells[4 * s + 1], shares[4 * s + 1] = top + columns[1], upper * u[1]
        cells[4 * s + 2], shares[4 * s + 2] = bottom + columns[0], lower * u[0]
        cells[4 * s + 3], shares[4 * s + 3] = bottom + columns[1], lower * u[1]


@compiled
def _pass_to_cells(
    value: ndarray, cells: ndarray, shares: ndarray, grad: ndarray, grad_value: ndarray
) -> None:
    """Add to ``grad_value`` (N, D), and replace ``shares`` (Q, 4 S / Q) by their gradient."""
    for query in range(len(grad)):
        for corner in range(cells.shape[1]):
            cell, share, dot = np.uint32(cells[query, corner]), shares[query, corner], float32(0)
            for i in range(grad.shape[1]):
                dot += grad[query, i] * value[cell, i]
                grad_value[cell, i] += grad[query, i] * share
            shares[query, corner] = dot


@compiled
def _pass_to_samples(
    xy: ndarray,
    weights: ndarray,
    maps: ndarray,
    grad: ndarray,
    grad_xy: ndarray,
    grad_weights: ndarray,
) -> None:
    """Take the gradient of :func:`_find_corners`' shares back to its inputs."""
    for s in range(len(weights)):
        _, u, du = _sides(xy[2 * s], maps[1, s])
        _, v, dv = _sides(xy[2 * s + 1], maps[0, s])
        a, b, c, d = grad[4 * s], grad[4 * s + 1], grad[4 * s + 2], grad[4 * s + 3]
        upper, lower = u[0] * a + u[1] * b, u[0] * c + u[1] * d
        across = du[0] * (v[0] * a + v[1] * c) + du[1] * (v[0] * b + v[1] * d)
        grad_weights[s] = v[0] * upper + v[1] * lower
        grad_xy[2 * s] = across * weights[s] * float32(maps[1, s])
        grad_xy[2 * s + 1] = (dv[0] * upper + dv[1] * lower) * weights[s] * float32(maps[0, s])


def _flat(*tensors: Tensor) -> list[ndarray]:
    return [x.detach().view(-1).numpy() for x in tensors]


def _corners(places: Tensor, weights: Tensor, maps: ndarray) -> tuple[Tensor, Tensor]:
    shares = weights.new_empty(len(weights), 4 * weights.shape[1:].numel())
    cells = torch.empty_like(shares, dtype=torch.int32)
    _find_corners(*_flat(places, weights), maps, *_flat(cells, shares))
    return cells, shares


class _SampleLevels(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, value: Tensor, places: Tensor, weights: Tensor, maps: ndarray) -> Tensor:
        out = value.new_empty(*weights.shape[:2], value.shape[2])

        def sample(share: slice) -> None:
            for job in range(len(value))[share]:
                cells, shares = _corners(places[job], weights[job], maps)
                table = value[job].detach()
                out[job] = F.embedding_bag(cells, table, mode='sum', per_sample_weights=shares)

        spread(sample, len(value))
        ctx.maps = maps
        ctx.save_for_backward(value, places, weights)
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        value, places, weights = ctx.saved_tensors
        grad_value, grad_places, grad_weights = map(torch.zeros_like, ctx.saved_tensors)

        def pass_back(share: slice) -> None:
            for job in range(len(value))[share]:
                cells, shares = _corners(places[job], weights[job], ctx.maps)
                tensors = value[job], cells, shares, grad[job].contiguous(), grad_value[job]
                _pass_to_cells(*(x.detach().numpy() for x in tensors))
                grads = _flat(shares, grad_places[job], grad_weights[job])
                _pass_to_samples(*_flat(places[job], weights[job]), ctx.maps, *grads)

        spread(pass_back, len(value))
        return grad_value, grad_places, grad_weights, None
