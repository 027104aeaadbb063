"""Farthest point sampling."""

import torch
from torch import Tensor

from pimae.ops.dispatch import declare
from pimae.ops.inputs import check_clouds, kernel_input

_sample = declare(
    'farthest_point_sample',
    'Tensor points, SymInt count',
    lambda points, count: points.new_empty((points.shape[0], count), dtype=torch.int64),
)


def farthest_point_sample(points: Tensor, count: int) -> Tensor:
    """Pick index 0, then again and again the point farthest from all those picked.

    A prefix of the result is therefore itself a sample. Once every distinct position has been
    picked, the rest of the result is index 0.

    Args:
        points: ``(B, N, 3)``.
        count: How many to pick from each cloud.

    Returns:
        Indices ``(B, count)``.
    """
    check_clouds(points=points)
    if points.shape[1] == 0 or count < 0:
        raise ValueError(f'cannot sample {count} of {points.shape[1]} points')
    return _sample(kernel_input(points), count)
