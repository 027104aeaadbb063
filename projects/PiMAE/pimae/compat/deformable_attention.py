"""On a GPU, mmcv's deformable attention calls its compiled kernel even when there is none.

That kernel also has no bfloat16. mmcv's own plain PyTorch version serves where it is absent.
"""

from types import SimpleNamespace
from typing import Any

from torch import Tensor

from pimae.ops.kernels.mmcv import has_cuda_kernels


def repair(module: Any) -> None:
    compiled = module.MultiScaleDeformableAttnFunction

    def apply(
        value: Tensor, shapes: Tensor, starts: Tensor, places: Tensor, weights: Tensor, step: int
    ) -> Tensor:
        dtype = places.dtype if value.element_size() < 4 else value.dtype
        value, weights = value.to(dtype), weights.to(dtype)
        if value.is_cuda and has_cuda_kernels():
            shapes, starts = (x.to(value.device, non_blocking=True) for x in (shapes, starts))
            return compiled.apply(value, shapes, starts, places, weights, step)
        return module.multi_scale_deformable_attn_pytorch(value, shapes.tolist(), places, weights)

    module.MultiScaleDeformableAttnFunction = SimpleNamespace(apply=apply)
