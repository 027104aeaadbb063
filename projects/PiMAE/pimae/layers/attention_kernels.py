"""Attention with dropout for long sequences on the CPU, where torch has no fused kernel for it.

The weights exist only one cache-sized tile at a time. The backward pass computes each tile again,
and its dropout too, which is a hash of a random key per query and the index of the attended token.
"""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

_TILE = 2**20  # weights


def suits_tiles(q: Tensor, k: Tensor, bias: Tensor | None) -> bool:
    """Whether :func:`tiled_attention` can serve these CPU inputs, and is worth its loop."""
    learned_bias = bias is not None and bias.requires_grad
    return not (torch.compiler.is_compiling() or learned_bias) and (
        4 * q.shape[1] * q.shape[2] * k.shape[2] >= _TILE
    )


def tiled_attention(q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None, rate: float) -> Tensor:
    """``scaled_dot_product_attention`` of (B, heads, Q or K, D) tensors, with a float ``bias``."""
    with torch.autocast('cpu', enabled=False):
        inputs = (x.float().contiguous() for x in (q * q.shape[-1] ** -0.5, k, v))
        return _TiledAttention.apply(*inputs, bias, rate).to(q.dtype)


@numba.njit(inline='always')
def _is_kept(key: np.uint32, column: int, threshold: np.uint32) -> np.bool_:
    """Wellons' lowbias32 hash. The casts keep numba to 32 bits, and so to wide vectors."""
    x = np.uint32(key + np.uint32(column))
    x = np.uint32(np.uint32(x ^ (x >> np.uint32(16))) * np.uint32(0x7FEB352D))
    x = np.uint32(np.uint32(x ^ (x >> np.uint32(15))) * np.uint32(0x846CA68B))
    return np.uint32(x ^ (x >> np.uint32(16))) >= threshold


@numba.njit(cache=True, nogil=True)
def _drop(weights: np.ndarray, keys: np.ndarray, threshold: np.uint32) -> None:
    for i in range(len(weights)):
        row, key = weights[i], keys[i]
        for j in range(len(row)):
            row[j] *= np.float32(_is_kept(key, j, threshold))


@numba.njit(cache=True, nogil=True)
def _drop_backward(
    weights: np.ndarray, grad: np.ndarray, means: np.ndarray, keys: np.ndarray, threshold: np.uint32
) -> None:
    """Drop ``weights``, and take ``grad`` back through the dropout and the softmax, in place."""
    for i in range(len(weights)):
        row, grad_row, key, mean = weights[i], grad[i], keys[i], means[i]
        for j in range(len(row)):
            weight = row[j]
            row[j] = kept = weight * np.float32(_is_kept(key, j, threshold))
            grad_row[j] = kept * grad_row[j] - weight * mean


def _tiles(q: Tensor, k: Tensor, bias: Tensor | None) -> Iterator[tuple[tuple, Tensor, Tensor]]:
    """Each tile's (scene, heads, queries) index, its softmax weights, and scratch of that shape."""
    scenes, heads, queries, _ = q.shape
    tokens = k.shape[2]
    # All heads go together, so that each thread has whole products to itself.
    rows = min(queries, max(_TILE // (heads * tokens), 1))
    buffers = q.new_empty(2, heads * rows * tokens)
    for scene, row in product(range(scenes), range(0, queries, rows)):
        at = scene, slice(None), slice(row, row + rows)
        shape = torch.Size([*q[at].shape[:2], tokens])
        weights, scratch = (buffer[: shape.numel()].view(shape) for buffer in buffers)
        torch.bmm(q[at], k[scene].mT, out=scratch)
        if bias is not None:
            scratch += bias.expand(scenes, heads, queries, tokens)[at]
        yield at, torch.softmax(scratch, -1, out=weights), scratch


def _rows(x: Tensor) -> np.ndarray:
    return x.flatten(0, 1).numpy()


class _TiledAttention(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None, rate: float
    ) -> Tensor:
        keys = torch.randint(2**32, q.shape[:3], dtype=torch.uint32)
        ctx.threshold, ctx.gain = np.uint32(rate * 2**32), 1 / (1 - rate)
        out = torch.empty_like(q)
        for at, weights, _ in _tiles(q, k, bias):
            _drop(_rows(weights), _rows(keys[at]), ctx.threshold)
            out[at] = weights @ v[at[0]]
        ctx.save_for_backward(q, k, v, bias, keys, out.mul_(ctx.gain))
        return out

    @staticmethod
    @torch.autocast('cpu', enabled=False)
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        q, k, v, bias, keys, out = ctx.saved_tensors
        means = (grad * out).sum(-1).contiguous()
        grad = (grad * ctx.gain).contiguous()
        grad_q = torch.empty_like(q)
        # Accumulated transposed, so that the products read the large operand along its rows.
        grad_k, grad_v = k.new_zeros(k.mT.shape), v.new_zeros(v.mT.shape)
        for at, weights, grad_logits in _tiles(q, k, bias):
            scene = at[0]
            torch.bmm(grad[at], v[scene].mT, out=grad_logits)
            _drop_backward(
                _rows(weights), _rows(grad_logits), _rows(means[at]), _rows(keys[at]), ctx.threshold
            )
            grad_v[scene].baddbmm_(grad[at].mT, weights)
            grad_k[scene].baddbmm_(q[at].mT, grad_logits)
            grad_q[at] = grad_logits @ k[scene]
        return grad_q, grad_k.mT, grad_v.mT, None, None
