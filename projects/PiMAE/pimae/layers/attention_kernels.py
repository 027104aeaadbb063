"""Attention with dropout on the CPU, where torch has no fused kernel for it.

Each thread works through its own heads, one cache-sized tile of weights at a time. The weights of
a short sequence are kept for the backward pass; those of a long one are computed again.
"""

from collections.abc import Callable
from itertools import product
from typing import Any

import numba
import numpy as np
import torch
import torch.nn.functional as F
from numpy import float32, int32
from torch import Tensor

from pimae.layers.dropout import as_rows, draw_keys, drop_rows, dropout
from pimae.ops.parallel import compiled, spread, suits_loops

_TILE = 2**19  # weights
_FEWEST = 2**15  # weights per scene that repay a loop in Python
_MOST_KEPT = 2**20  # weights per head

_Tile = tuple[int, slice, slice]  # a scene, its heads, and their queries


def attend(q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None, rate: float) -> Tensor:
    """``scaled_dot_product_attention`` of (B, heads, Q or K, D) tensors, with a float ``bias``."""
    if rate and q.device.type == 'cpu' and q.dtype == torch.bfloat16:
        with torch.autocast('cpu', enabled=False):
            bias = None if bias is None else bias.float()
            return attend(q.float(), k.float(), v.float(), bias, rate).bfloat16()
    if rate == 0 or not suits_loops(q):
        return F.scaled_dot_product_attention(q, k, v, bias, rate)
    if q.shape[1] * q.shape[2] * k.shape[2] < _FEWEST:
        logits = (q * q.shape[3] ** -0.5) @ k.mT
        return dropout((logits if bias is None else logits + bias).softmax(-1), rate, True) @ v
    if bias is not None:
        bias = bias.expand(*q.shape[:3], k.shape[2])
    return _TiledAttention.apply(q, k, v, bias, rate)


@numba.njit(inline='always')
def _exp(x: float32) -> float32:
    """e**x for x <= 0, to float32's precision, in arithmetic that vectorises. 0 below -69."""
    power = x * float32(1.4426950408889634)
    whole = np.rint(power)
    f = (power - whole) * float32(0.6931471805599453)
    tail = float32(1 / 6) + f * (float32(1 / 24) + f * (float32(1 / 120) + f * float32(1 / 720)))
    series = float32(1) + f * (float32(1) + f * (float32(1 / 2) + f * tail))
    scale = int32((int32(whole if whole > -100 else float32(0)) + 127) << 23).view(float32)
    return float32(0) if whole <= -100 else series * scale


@numba.njit(inline='always')
def _ordered(bits: int32) -> int32:
    """Turns a float's bits into an integer that sorts as the float does, and back."""
    return int32(bits ^ (int32(bits >> 31) & 0x7FFFFFFF))


@compiled
def _softmax(rows: np.ndarray) -> None:
    """In place. A row that is hidden altogether becomes zeros, as in torch's attention."""
    for i in range(len(rows)):
        row, top = rows[i], _ordered(float32(-3e38).view(int32))
        for j in range(len(row)):  # A maximum of floats would not vectorise.
            top = max(top, _ordered(float32(row[j]).view(int32)))
        peak, total = int32(_ordered(top)).view(float32), float32(0)
        for j in range(len(row)):
            row[j] = weight = _exp(row[j] - peak)
            total += weight
        share = float32(0) if total == 0 else float32(1) / total
        for j in range(len(row)):
            row[j] *= share


@compiled
def _softmax_backward(weights: np.ndarray, dropped: np.ndarray, grad: np.ndarray) -> None:
    """Take ``grad`` back through the dropout and the softmax, in place."""
    for i in range(len(weights)):
        row, dropped_row, grad_row, mean = weights[i], dropped[i], grad[i], float32(0)
        for j in range(len(row)):
            mean += dropped_row[j] * grad_row[j]
        for j in range(len(row)):
            grad_row[j] = dropped_row[j] * grad_row[j] - row[j] * mean


def _for_tiles(q: Tensor, k: Tensor, work: Callable[[_Tile, Tensor], None]) -> None:
    """Call ``work`` with each tile and three scratch tensors. A head's tiles come in order."""
    scenes, heads, queries, _ = q.shape
    tokens = k.shape[2]
    rows = min(queries, max(_TILE // tokens, 1))
    together = max(min(_TILE // (queries * tokens), scenes * heads // torch.get_num_threads()), 1)
    jobs = list(product(range(scenes), range(0, heads, together)))

    def run(share: slice) -> None:
        scratch = q.new_empty(3, min(together, heads) * rows * tokens)
        for (scene, head), row in product(jobs[share], range(0, queries, rows)):
            shape = torch.Size([min(together, heads - head), min(rows, queries - row), tokens])
            at = scene, slice(head, head + together), slice(row, row + rows)
            work(at, scratch[:, : shape.numel()].unflatten(1, shape))

    spread(run, len(jobs))


def _weigh(q: Tensor, k: Tensor, bias: Tensor | None, at: _Tile, out: Tensor) -> Tensor:
    start, beta = (out, 0) if bias is None else (bias[at], 1)
    torch.baddbmm(start, q[at], k[at[:2]].mT, beta=beta, alpha=q.shape[3] ** -0.5, out=out)
    _softmax(as_rows(out))
    return out


def _drop(weights: Tensor, keys: Tensor, rate: float, at: _Tile, out: Tensor) -> Tensor:
    drop_rows(as_rows(weights), keys[at].numpy().ravel(), rate, as_rows(out))
    return out


def _heads_last(x: Tensor) -> Tensor:
    """An empty tensor like ``x`` (B, heads, N, D), laid out so that joining the heads is free."""
    scenes, heads, tokens, width = x.shape
    return x.new_empty(scenes, tokens, heads, width).transpose(1, 2)


class _TiledAttention(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None, rate: float
    ) -> Tensor:
        keys = draw_keys(q.shape[:3])
        keep = any(ctx.needs_input_grad) and q.shape[2] * k.shape[2] <= _MOST_KEPT
        kept = q.new_empty(*q.shape[:3], k.shape[2]) if keep else None
        out = _heads_last(q)

        def read(at: _Tile, scratch: Tensor) -> None:
            weights = _weigh(q, k, bias, at, scratch[0] if kept is None else kept[at])
            out[at].baddbmm_(_drop(weights, keys, rate, at, scratch[1]), v[at[:2]], beta=0)

        _for_tiles(q, k, read)
        ctx.rate = rate
        ctx.save_for_backward(q, k, v, bias, keys, kept)
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        q, k, v, bias, keys, kept = ctx.saved_tensors
        grad_q, grad_k, grad_v = map(_heads_last, (q, k, v))
        grad_bias = q.new_empty(bias.shape) if ctx.needs_input_grad[3] else None
        scale = q.shape[3] ** -0.5

        def pass_back(at: _Tile, scratch: Tensor) -> None:
            heads, beta = at[:2], int(at[2].start > 0)
            weights = _weigh(q, k, bias, at, scratch[0]) if kept is None else kept[at]
            dropped = _drop(weights, keys, ctx.rate, at, scratch[1])
            logits = scratch[2] if grad_bias is None else grad_bias[at]
            torch.bmm(grad[at], v[heads].mT, out=logits)
            _softmax_backward(as_rows(weights), as_rows(dropped), as_rows(logits))
            grad_v[heads].baddbmm_(dropped.mT, grad[at], beta=beta)
            grad_k[heads].baddbmm_(logits.mT, q[at], beta=beta, alpha=scale)
            grad_q[at].baddbmm_(logits, k[heads], beta=0, alpha=scale)

        _for_tiles(q, k, pass_back)
        return grad_q, grad_k, grad_v, grad_bias, None
