"""Which kernel serves an operator on a device, and how ``torch.compile`` sees it."""

import os
import shutil
from collections.abc import Callable
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from pimae.ops.kernels.mmcv import has_cuda_kernels

# Each family is a module of `kernels`, imported on first use, with functions of these names.
_SEARCHES = ('farthest_point_sample', 'knn', 'nearest', 'ball_query')
_SHORTCUTS = ('squared_distances', 'small_chamfer', 'rotated_overlap')
_FAMILIES = {
    'numba': (*_SEARCHES, 'points_in_boxes', *_SHORTCUTS),
    'mmcv': (*_SEARCHES, 'points_in_boxes'),
    'triton': _SEARCHES,
}


def can_compile_kernels() -> bool:
    """Whether Triton is installed, with the C compiler that it needs to build its launchers."""
    compilers = os.environ.get('CC', 'gcc'), 'clang'
    return find_spec('triton') is not None and any(map(shutil.which, compilers))


@cache
def _family(kernel: str, device_type: str) -> str:
    usable = []
    if device_type == 'cpu':
        usable.append('numba')
    if device_type == 'cuda' and has_cuda_kernels():
        usable.append('mmcv')
    if device_type == 'cuda' and can_compile_kernels():
        usable.append('triton')
    return next((family for family in usable if kernel in _FAMILIES[family]), 'torch')


@cache
def _module(family: str) -> ModuleType:
    return import_module(f'pimae.ops.kernels.{family}')


def serving_kernels(device: torch.device | str) -> dict[str, str]:
    """For each operator, what runs it on a device: numba, mmcv, triton or (plain) torch."""
    kind = torch.device(device).type
    return {
        'farthest_point_sample': _family('farthest_point_sample', kind),
        'knn': _family('knn', kind),
        'ball_query': _family('ball_query', kind),
        'chamfer': _family('nearest', kind),
        'points_in_boxes': _family('points_in_boxes', kind),
        'rotated_overlap': _family('rotated_overlap', kind),
        **dict.fromkeys(('group', 'interpolate', 'project'), 'torch'),
    }


def shortcut(name: str, *inputs: Tensor) -> Callable | None:
    """The numba kernel for what plain torch otherwise computes, where no graph is recorded."""
    if torch.compiler.is_compiling() or _family(name, inputs[0].device.type) != 'numba':
        return None
    if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in inputs):
        return None
    return getattr(_module('numba'), name)


def declare(name: str, schema: str, allocate: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Declare a kernel as the custom operator ``pimae::name``, and return its caller.

    Args:
        name: The function's name in each family of kernels.
        schema: Its inputs, in ``torch.library``'s notation.
        allocate: Makes the empty result from the inputs. The kernel gets it as a last argument.
    """

    def run(*inputs: Any) -> Tensor:
        out = allocate(*inputs)
        if out.numel():
            family = _module(_family(name, out.device.type))
            with torch.cuda.device_of(out):
                getattr(family, name)(*inputs, out)
        return out

    operator = torch.library.custom_op(
        f'pimae::{name}', run, mutates_args=(), schema=f'({schema}) -> Tensor'
    )
    operator.register_fake(allocate)

    def call(*inputs: Any) -> Tensor:
        # A custom operator's first call imports torch._dynamo, a second that eager code can save.
        return operator(*inputs) if torch.compiler.is_compiling() else run(*inputs)

    return call
