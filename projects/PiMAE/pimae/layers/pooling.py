"""How every PointNet begins and ends: a linear layer on positions, and one before a maximum."""

from typing import Any

import numba
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pimae.ops.parallel import compiled, spread, suits_loops


def narrow_linear(x: Tensor, weight: Tensor) -> Tensor:
    """``F.linear`` for very few inputs. In this layout MKL finds the gradients much sooner."""
    return x @ weight.T.contiguous()


def linear_max(x: Tensor, weight: Tensor) -> Tensor:
    """The maximum (G, C) over K of ``x`` (G, K, H) times ``weight`` (C, H)."""
    if suits_loops(x) and torch.is_grad_enabled() and not torch.is_autocast_enabled('cpu'):
        return _SparseBackward.apply(x.contiguous(), weight.contiguous())
    return F.linear(x, weight).amax(dim=1)


@compiled
def _find_winners(x: np.ndarray, maxima: np.ndarray, winners: np.ndarray) -> None:
    for group in range(len(x)):
        best, holders = maxima[group], winners[group]
        for c in range(len(best)):
            best[c], holders[c] = -np.inf, 0
        for k in range(x.shape[1]):
            row = x[group, k]
            for c in range(len(row)):
                value, known = row[c], best[c]
                # Written with `max`, as a conditional store is slow in vectors.
                holders[c] = max(holders[c], np.int32(k if value > known else 0))
                best[c] = np.maximum(value, known)


@numba.njit(inline='always')
def _add_scaled(total: np.ndarray, factor: np.float32, row: np.ndarray) -> None:
    for i in range(len(total)):
        total[i] += factor * row[i]


@compiled
def _pass_to_winners(
    x: np.ndarray, winners: np.ndarray, grad: np.ndarray, grad_x: np.ndarray, weight: np.ndarray
) -> np.ndarray:
    """Fill ``grad_x``, and return the gradient of ``weight``."""
    grad_weight = np.zeros_like(weight)
    for group in range(len(x)):
        grad_x[group] = 0
        for c in range(len(weight)):
            _add_scaled(grad_x[group, winners[group, c]], grad[group, c], weight[c])
        for c in range(len(weight)):
            _add_scaled(grad_weight[c], grad[group, c], x[group, winners[group, c]])
    return grad_weight


class _SparseBackward(torch.autograd.Function):
    """One row in K has a gradient for each channel, so the backward pass needs 1/K of the work."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        maxima = x.new_empty(len(x), len(weight))
        winners = torch.empty_like(maxima, dtype=torch.int32)
        arrays = [each.numpy() for each in (F.linear(x, weight), maxima, winners)]
        spread(lambda at: _find_winners(*(each[at] for each in arrays)), len(x))
        ctx.save_for_backward(x, weight, winners)
        return maxima

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
        x, weight, winners = ctx.saved_tensors
        grad_x = torch.empty_like(x)
        *arrays, matrix = (
            each.detach().numpy() for each in (x, winners, grad.contiguous(), grad_x, weight)
        )
        parts = spread(lambda at: _pass_to_winners(*(each[at] for each in arrays), matrix), len(x))
        return grad_x, torch.from_numpy(sum(parts))
