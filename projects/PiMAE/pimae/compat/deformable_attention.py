"""On a GPU, mmcv's deformable attention calls its compiled kernel even when there is none.

That kernel also has no bfloat16. Where it is absent, mmcv's plain PyTorch version serves a GPU. On
the CPU that version is slow, as ``grid_sample`` reads one channel at a time.
"""

from functools import wraps
from types import SimpleNamespace
from typing import Any

from torch import Tensor

from pimae.ops.deformable import sample_levels
from pimae.ops.kernels.mmcv import has_cuda_kernels
from pimae.ops.parallel import suits_loops


def repair(module: Any) -> None:
    compiled = module.MultiScaleDeformableAttnFunction
    plain = module.multi_scale_deformable_attn_pytorch

    @wraps(plain)
    def without_kernel(value: Tensor, shapes: Tensor, places: Tensor, weights: Tensor) -> Tensor:
        if suits_loops(places):
            return sample_levels(value.float(), shapes, places, weights.float())
        return plain(value, shapes.tolist(), places, weights)

    def apply(
        value: Tensor, shapes: Tensor, starts: Tensor, places: Tensor, weights: Tensor, step: int
    ) -> Tensor:
        value, weights = value.to(places.dtype), weights.to(places.dtype)
        if value.is_cuda and has_cuda_kernels():
            shapes, starts = (x.to(value.device, non_blocking=True) for x in (shapes, starts))
            return compiled.apply(value, shapes, starts, places, weights, step)
        return without_kernel(value, shapes, places, weights)

    module.MultiScaleDeformableAttnFunction = SimpleNamespace(apply=apply)
    module.multi_scale_deformable_attn_pytorch = without_kernel
