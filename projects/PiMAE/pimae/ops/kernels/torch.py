"""Plain torch, for accelerators with neither Triton nor a compiled mmcv."""

from collections.abc import Iterator

import torch
from torch import Tensor

_PAIRS_AT_ONCE = 2**24


def farthest_point_sample(points: Tensor, count: int, out: Tensor) -> None:
    distances = torch.full_like(points[..., 0], torch.inf)
    out[:, 0] = 0
    for step in range(1, count):
        latest = points.take_along_dim(out[:, step - 1, None, None], dim=1)
        distances = distances.fmin(_squared_distances(latest, points)[:, 0])
        out[:, step] = distances.argmax(1)


def knn(queries: Tensor, points: Tensor, k: int, out: Tensor) -> None:
    for distances, part in _tables(queries, points, out):
        part.copy_(distances.topk(k, largest=False).indices)


def nearest(queries: Tensor, points: Tensor, out: Tensor) -> None:
    for distances, part in _tables(queries, points, out):
        part.copy_(distances.argmin(2, keepdim=True))


def ball_query(
    centres: Tensor, points: Tensor, k: int, inner: float, outer: float, out: Tensor
) -> None:
    for distances, part in _tables(centres, points, out):
        inside = (distances == 0) | ((distances >= inner**2) & (distances < outer**2))
        ranks = torch.arange(1, k + 1, device=out.device).expand_as(part).contiguous()
        found = torch.searchsorted(inside.cumsum(2), ranks)
        size = points.shape[1]
        part.copy_(torch.where(found < size, found, found[..., :1] % size))


def points_in_boxes(points: Tensor, boxes: Tensor, out: Tensor) -> None:
    x, y, z, length, width, height, yaw = boxes[:, None].unbind(-1)
    east, north, up = points[..., :1] - x, points[..., 1:2] - y, points[..., 2:] - z
    cos, sin = yaw.cos(), yaw.sin()
    out.copy_(up.abs() <= height / 2)
    out &= (east * cos + north * sin).abs() < length / 2
    out &= (north * cos - east * sin).abs() < width / 2


def _squared_distances(queries: Tensor, points: Tensor) -> Tensor:
    # Differences, because the expansion that `cdist` uses loses close pairs far from the origin.
    x, y, z = (queries[:, :, None, axis] - points[:, None, :, axis] for axis in range(3))
    return x * x + y * y + z * z


def _tables(queries: Tensor, points: Tensor, out: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """Distance tables of bounded size, each with the part of ``out`` that it decides."""
    step = max(1, _PAIRS_AT_ONCE // (points.shape[0] * points.shape[1]))
    for some, part in zip(queries.split(step, 1), out.split(step, 1), strict=True):
        yield _squared_distances(some, points), part
