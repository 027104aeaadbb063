"""Searching one cloud around the points of another.

Kernels only find indices. Distances are measured afterwards, in plain torch if they need gradients.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from pimae.ops.dispatch import declare, shortcut
from pimae.ops.grouping import group
from pimae.ops.inputs import check_clouds, full_precision, kernel_input

_FEW_PAIRS = 2**20


class Neighbours(NamedTuple):
    """Both ``(B, Q, k)``, nearest first."""

    squared_distances: Tensor
    indices: Tensor


class Chamfer(NamedTuple):
    """Each point's squared distance to the nearest of the other cloud: ``(B, N)``, ``(B, M)``."""

    a_to_b: Tensor
    b_to_a: Tensor


def _new_indices(queries: Tensor, points: Tensor, k: int = 1, *radii: float) -> Tensor:
    return queries.new_empty((*queries.shape[:2], k), dtype=torch.int64)


_nearest = declare('nearest', 'Tensor queries, Tensor points', _new_indices)
_knn = declare('knn', 'Tensor queries, Tensor points, SymInt k', _new_indices)
_ball_query = declare(
    'ball_query', 'Tensor centres, Tensor points, SymInt k, float inner, float outer', _new_indices
)


def knn(queries: Tensor, points: Tensor, k: int) -> Neighbours:
    """The ``k`` nearest of ``points`` ``(B, N, 3)`` to each of ``queries`` ``(B, Q, 3)``.

    The squared distances are differentiable in both clouds.
    """
    check_clouds(queries=queries, points=points)
    if not 1 <= k <= points.shape[1]:
        raise ValueError(f'cannot find {k} neighbours among {points.shape[1]} points')
    clouds = kernel_input(queries), kernel_input(points)
    indices = _nearest(*clouds) if k == 1 else _knn(*clouds, k)
    queries, points = full_precision(queries), full_precision(points)
    kernel = shortcut('squared_distances', queries, points)
    if kernel and queries.dtype == points.dtype == torch.float32:
        return Neighbours(kernel(*clouds, indices), indices)
    offsets = group(points, indices) - queries[:, :, None]
    return Neighbours((offsets * offsets).sum(-1), indices)


def chamfer(a: Tensor, b: Tensor) -> Chamfer:
    """Squared nearest distances between ``a`` ``(B, N, 3)`` and ``b`` ``(B, M, 3)``."""
    check_clouds(a=a, b=b)
    kernel = shortcut('small_chamfer', a, b)
    if kernel and a.dtype == b.dtype == torch.float32 and 0 < a.shape[1] * b.shape[1] <= _FEW_PAIRS:
        return Chamfer(*kernel(kernel_input(a), kernel_input(b)))
    return Chamfer(knn(a, b, 1).squared_distances[..., 0], knn(b, a, 1).squared_distances[..., 0])


def ball_query(
    centres: Tensor, points: Tensor, radius: float, k: int, min_radius: float = 0.0
) -> Tensor:
    """The first ``k`` points, by index, around each centre, as PointNet++ groups them.

    A point counts when ``min_radius <= distance < radius``, or when it is the centre itself.
    Spare places repeat the first point found, and a ball with no point is filled with index 0.

    Args:
        centres: ``(B, Q, 3)``.
        points: ``(B, N, 3)``.

    Returns:
        Indices ``(B, Q, k)``.
    """
    check_clouds(centres=centres, points=points)
    if points.shape[1] == 0 or k < 1:
        raise ValueError(f'cannot group {k} of {points.shape[1]} points')
    if not 0 <= min_radius < radius:
        raise ValueError(f'expected 0 <= min_radius < radius, not {min_radius} and {radius}')
    clouds = kernel_input(centres), kernel_input(points)
    return _ball_query(*clouds, k, float(min_radius), float(radius))
