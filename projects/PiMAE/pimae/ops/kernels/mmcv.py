"""The CUDA kernels of a compiled mmcv, called as its own wrappers call them."""

import warnings
from functools import cache
from importlib import import_module
from typing import Any

import torch
from torch import Tensor

from pimae.ops.kernels import torch as plain

_MOST_NEIGHBOURS = 100  # The length of a fixed array in mmcv's kNN.
_MOST_CLOUDS = 65535  # The batch is the grid's second axis in mmcv's searches.


@cache
def extension() -> Any:
    """``mmcv._ext``, or None where there is none that loads."""
    try:
        return import_module('mmcv._ext')
    except ModuleNotFoundError:
        return None
    except ImportError as error:
        warnings.warn(
            f'The compiled mmcv does not load, so it is not used. Rebuild it for torch '
            f'{torch.__version__}. The cause: {error}',
            stacklevel=1,
        )
        return None


def has_cuda_kernels() -> bool:
    """Whether there is a compiled mmcv, and it was built with CUDA."""
    return extension() is not None and extension().get_compiling_cuda_version() != 'not available'


def farthest_point_sample(points: Tensor, count: int, out: Tensor) -> None:
    batch, size, _ = points.shape
    distances = points.new_full((batch, size), 1e10)
    indices = torch.zeros_like(out, dtype=torch.int32)
    extension().furthest_point_sampling_forward(
        points, distances, indices, b=batch, n=size, m=count
    )
    out.copy_(indices)


def knn(queries: Tensor, points: Tensor, k: int, out: Tensor) -> None:
    if k > _MOST_NEIGHBOURS:
        return plain.knn(queries, points, k, out)
    for near, cloud, part in _launches(queries, points, out):
        indices = torch.zeros_like(part, dtype=torch.int32)
        distances = cloud.new_zeros(part.shape)
        extension().knn_forward(cloud, near, indices, distances, **_sizes(near, cloud), nsample=k)
        part.copy_(indices)


def nearest(queries: Tensor, points: Tensor, out: Tensor) -> None:
    knn(queries, points, 1, out)


def ball_query(
    centres: Tensor, points: Tensor, k: int, inner: float, outer: float, out: Tensor
) -> None:
    for near, cloud, part in _launches(centres, points, out):
        indices = torch.zeros_like(part, dtype=torch.int32)
        extension().ball_query_forward(
            near,
            cloud,
            indices,
            **_sizes(near, cloud),
            min_radius=inner,
            max_radius=outer,
            nsample=k,
        )
        part.copy_(indices)


def points_in_boxes(points: Tensor, boxes: Tensor, out: Tensor) -> None:
    standing = boxes.clone()
    standing[..., 2] -= boxes[..., 5] / 2
    for cloud, solids, part in _launches(points, standing, out):
        inside = torch.zeros_like(part, dtype=torch.int32)
        extension().points_in_boxes_all_forward(solids, cloud, inside)
        part.copy_(inside)


def _launches(*batches: Tensor) -> zip:
    return zip(*(batch.split(_MOST_CLOUDS) for batch in batches), strict=True)


def _sizes(queries: Tensor, points: Tensor) -> dict[str, int]:
    return {'b': points.shape[0], 'n': points.shape[1], 'm': queries.shape[1]}
