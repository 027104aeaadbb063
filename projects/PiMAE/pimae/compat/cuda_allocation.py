"""mmcv's farthest point sampling makes its result on the current GPU, wherever the points are."""

from typing import Any

from torch import Tensor

from pimae import ops


def _forward(ctx: Any, points: Tensor, count: int) -> Tensor:
    return ops.farthest_point_sample(points, count).int()


def repair(wrapper: Any) -> None:
    wrapper.FurthestPointSampling.forward = staticmethod(_forward)
