"""Dropout that is cheap on the CPU.

There torch draws one random number per element on one thread, which costs more than the layer
being regularised. Here each row draws one key, and an element's fate is a hash of that key and its
column. The backward pass hashes again, so no mask is stored.
"""

from typing import Any

import numba
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pimae.ops.parallel import compiled, spread, suits_loops


def dropout(x: Tensor, rate: float, training: bool) -> Tensor:
    """``F.dropout``."""
    if not training or rate == 0:
        return x
    if not suits_loops(x):
        return F.dropout(x, rate)
    return _Dropout.apply(x, draw_keys(x.shape[:-1]), rate)


def draw_keys(shape: torch.Size) -> Tensor:
    return torch.randint(2**32, shape, dtype=torch.uint32)


def as_rows(x: Tensor) -> np.ndarray:
    """A matrix that shares the memory of a contiguous ``x`` (..., C)."""
    return x.detach().view(-1, x.shape[-1]).numpy()


@numba.njit(inline='always')
def _hash(x: np.uint32) -> np.uint32:
    """Wellons' lowbias32. The casts keep numba to 32 bits, and so to wide vectors."""
    x = np.uint32(np.uint32(x ^ (x >> np.uint32(16))) * np.uint32(0x7FEB352D))
    x = np.uint32(np.uint32(x ^ (x >> np.uint32(15))) * np.uint32(0x846CA68B))
    return np.uint32(x ^ (x >> np.uint32(16)))


@compiled
def drop_rows(rows: np.ndarray, keys: np.ndarray, rate: float, out: np.ndarray) -> None:
    """Dropout from ``rows`` (N, C) into another array ``out``, decided by ``keys`` (N,)."""
    threshold, gain = np.uint32(rate * 2**32), np.float32(1 / (1 - rate))
    for i in range(len(rows)):
        row, key, result = rows[i], keys[i], out[i]
        for j in range(len(row)):
            is_kept = _hash(np.uint32(key + np.uint32(j))) >= threshold
            result[j] = row[j] * (gain if is_kept else np.float32(0))


class _Dropout(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, keys: Tensor, rate: float) -> Tensor:
        ctx.keys, ctx.rate = keys, rate
        out = x.new_empty(x.shape)
        rows, row_keys, results = as_rows(x.contiguous()), keys.numpy().ravel(), as_rows(out)
        spread(lambda at: drop_rows(rows[at], row_keys[at], rate, results[at]), len(rows))
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return _Dropout.apply(grad, ctx.keys, ctx.rate), None, None
