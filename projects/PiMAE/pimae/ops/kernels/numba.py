"""CPU kernels: ``buckets``, ``searches`` and ``loops``, spread over torch's number of threads."""

import os
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from pimae.ops.kernels import buckets, loops, searches
from pimae.ops.parallel import spread

_SHARED_PAIRS = 2**19  # With less work, waking the threads costs more than it saves.
_SHARED_QUERIES = 2**10  # With fewer, cutting a cloud takes longer than searching it.
_BUCKET_POINTS = 2**10  # From here on buckets find the nearest point sooner than trying all.
_PROCESS = os.getpid()


def farthest_point_sample(points: Tensor, count: int, out: Tensor) -> None:
    clouds, indices = points.numpy(), out.numpy()

    def work(share: slice) -> None:
        buckets.farthest_point_sample(clouds[share], indices[share])

    _spread(work, len(clouds), indices.size * clouds.shape[1])


def knn(queries: Tensor, points: Tensor, k: int, out: Tensor) -> None:
    _for_queries(searches.search, queries, points, out)


def nearest(queries: Tensor, points: Tensor, out: Tensor) -> None:
    loop = loops.nearest if points.shape[1] < _BUCKET_POINTS else searches.search
    _for_queries(loop, queries, points, out)


def ball_query(
    centres: Tensor, points: Tensor, k: int, inner: float, outer: float, out: Tensor
) -> None:
    _for_queries(searches.search, centres, points, out, inner, outer)


def points_in_boxes(points: Tensor, boxes: Tensor, out: Tensor) -> None:
    _for_queries(loops.points_in_boxes, points, boxes, out)


def squared_distances(queries: Tensor, points: Tensor, indices: Tensor) -> Tensor:
    out = np.empty(indices.shape, np.float32)
    loops.squared_distances(queries.numpy(), points.numpy(), indices.numpy(), out)
    return torch.from_numpy(out)


def small_chamfer(a: Tensor, b: Tensor) -> tuple[Tensor, ...]:
    clouds = a.numpy(), b.numpy()
    sides = [np.empty(cloud.shape[:2], np.int32) for cloud in clouds]

    def work(share: slice) -> None:
        loops.small_chamfer(*(batch[share] for batch in (*clouds, *sides)))

    _spread(work, len(a), sides[0].size * b.shape[1])
    return tuple(torch.from_numpy(side.view(np.float32)) for side in sides)


def rotated_overlap(a: Tensor, b: Tensor) -> Tensor:
    from pimae.ops.kernels import overlap  # Importing it loads or compiles it.

    with np.errstate(all='ignore'):
        return torch.as_tensor(overlap.rotated_overlap(a.numpy(force=True), b.numpy(force=True)))


def _for_queries(
    loop: Callable, queries: Tensor, targets: Tensor, out: Tensor, *options: float
) -> None:
    """Divide a batch among the threads, or else the many queries of its only cloud."""
    near, far, found = queries.numpy(), targets.numpy(), out.numpy()
    batch, count, _ = near.shape
    pairs = batch * count * far.shape[1]
    if batch == 1 and count >= _SHARED_QUERIES:
        _spread(lambda part: loop(near[:, part], far, found[:, part], *options), count, pairs)
    else:
        _spread(lambda part: loop(near[part], far[part], found[part], *options), batch, pairs)


def _spread(work: Callable[[slice], None], count: int, pairs: int) -> None:
    """``pairs`` is about how many comparisons it takes. OpenMP's threads do not survive a fork."""
    if pairs < _SHARED_PAIRS or os.getpid() != _PROCESS:
        work(slice(None))
    else:
        spread(work, count)
