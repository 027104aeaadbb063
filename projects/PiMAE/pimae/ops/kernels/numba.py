"""CPU kernels: ``buckets`` and ``loops``, spread over torch's number of threads."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor

from pimae.ops.kernels import buckets, loops

_PAIRS_PER_THREAD = 2**21  # With less work, starting a thread costs more than it saves.
_BUCKET_POINTS = 2**11  # From here on buckets find the nearest point sooner than trying all.
_TREE_POINTS = 2**13  # With this many in both clouds, a k-d tree repays building it.


def farthest_point_sample(points: Tensor, count: int, out: Tensor) -> None:
    _spread(buckets.farthest_point_sample, count * points.shape[1], [points, out])


def knn(queries: Tensor, points: Tensor, k: int, out: Tensor) -> None:
    pairs = queries.shape[1] * points.shape[1]
    large = min(points.shape[1], queries.shape[1]) >= _TREE_POINTS
    if large and all(cloud.isfinite().all() for cloud in (queries, points)):
        _search_trees(queries.numpy(), points.numpy(), out.numpy())
    else:
        _spread(buckets.knn, pairs, [queries, points, out])


def nearest(queries: Tensor, points: Tensor, out: Tensor) -> None:
    if points.shape[1] < _BUCKET_POINTS:
        _spread(loops.nearest, queries.shape[1] * points.shape[1], [queries, points, out])
    else:
        knn(queries, points, 1, out)


def ball_query(
    centres: Tensor, points: Tensor, k: int, inner: float, outer: float, out: Tensor
) -> None:
    pairs = centres.shape[1] * points.shape[1]
    limits = np.float32(inner**2), np.float32(outer**2)
    _spread(buckets.ball_query, pairs, [centres, points, out], *limits)


def points_in_boxes(points: Tensor, boxes: Tensor, out: Tensor) -> None:
    _spread(loops.points_in_boxes, out[0].numel(), [points, boxes, out])


def _spread(loop: Callable, pairs: int, batches: list[Tensor], *options: np.float32) -> None:
    """Run ``loop`` on shares of a batch whose clouds each take about ``pairs`` comparisons.

    The threads last for one call. numba's own pool would not survive the fork of a data worker,
    and cannot be entered from two threads at once.
    """
    size = len(batches[0])
    threads = max(1, min(torch.get_num_threads(), size, size * pairs // _PAIRS_PER_THREAD))
    own, *others = zip(*(np.array_split(batch.numpy(), threads) for batch in batches), strict=True)
    with ThreadPoolExecutor(threads) as pool:
        jobs = [pool.submit(loop, *share, *options) for share in others]
        loop(*own, *options)
        for job in jobs:
            job.result()


def _search_trees(queries: np.ndarray, points: np.ndarray, out: np.ndarray) -> None:
    from scipy.spatial import KDTree

    ranks = range(1, out.shape[2] + 1)
    for near, cloud, indices in zip(queries, points, out, strict=True):
        tree = KDTree(cloud, balanced_tree=False)
        indices[:] = tree.query(near, ranks, workers=torch.get_num_threads())[1]
