"""A linear layer, batch norm and max pooling on the CPU, without their largest tensor.

Batch norm is monotonic in each channel, so it can follow the maximum, and its statistics follow
from the mean and covariance of the layer's input. Only the winning rows have any other gradient.
"""

from typing import Any

import numba
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

_TILE = 2**19  # outputs of the linear layer


def pooled_linear_norm(x: Tensor, weight: Tensor, norm: nn.BatchNorm1d) -> Tensor:
    """The maximum over K of ``norm(x @ weight.T)``, from (M, K, I) to (M, C)."""
    with torch.autocast('cpu', enabled=False):
        sign = torch.where(norm.weight < 0, -1.0, 1.0)
        peak, *moments = _PeakAndMoments.apply(x.float(), weight * sign[:, None], norm.training)
        mean, variance = norm.running_mean, norm.running_var
        if norm.training:
            mean, variance = weight @ moments[0], (weight @ moments[1] * weight).sum(1).clamp(min=0)
            _update_statistics(norm, mean, variance, count=x.shape[0] * x.shape[1])
        scale = norm.weight * torch.rsqrt(variance + norm.eps)
        return torch.addcmul(norm.bias - mean * scale, peak, scale * sign)


@torch.no_grad()
def _update_statistics(norm: Any, mean: Tensor, variance: Tensor, count: int) -> None:
    norm.running_mean.lerp_(mean, norm.momentum)
    norm.running_var.lerp_(variance * (count / (count - 1)), norm.momentum)
    norm.num_batches_tracked += 1


@numba.njit(cache=True, nogil=True)
def _find_peaks(values: np.ndarray, peaks: np.ndarray, winners: np.ndarray) -> None:
    for m in range(len(values)):
        peak, winner = peaks[m], winners[m]
        peak[:], winner[:] = -np.inf, 0
        for k in range(values.shape[1]):
            row = values[m, k]
            for c in range(len(row)):
                wins = (row[c] > peak[c]) | np.isnan(row[c])
                winner[c] = np.int32(k) if wins else winner[c]
                peak[c] = row[c] if wins else peak[c]


@numba.njit(cache=True, nogil=True)
def _add_winners_gradient(
    grad: np.ndarray,
    winners: np.ndarray,
    x: np.ndarray,
    weight: np.ndarray,
    grad_x: np.ndarray,
    grad_weight: np.ndarray,
) -> None:
    for m in range(len(x)):
        for c in range(len(weight)):
            g, k = grad[m, c], winners[m, c]
            if g != 0:
                for i in range(x.shape[2]):
                    grad_x[m, k, i] += g * weight[c, i]
                for i in range(x.shape[2]):
                    grad_weight[c, i] += g * x[m, k, i]


class _PeakAndMoments(torch.autograd.Function):
    """The maximum over K of ``x @ weight.T`` and, if asked, the mean and covariance of ``x``."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, moments: bool) -> tuple[Tensor, ...]:
        x = x.detach().contiguous()
        peak = x.new_empty(len(x), len(weight))
        winners = torch.empty_like(peak, dtype=torch.int32)
        mean = x.flatten(0, 1).mean(0) if moments else x.new_zeros(x.shape[2])
        covariance = x.new_zeros(x.shape[2], x.shape[2])
        step = max(_TILE // (x.shape[1] * len(weight)), 1)
        for part, *found in zip(x.split(step), peak.split(step), winners.split(step), strict=True):
            _find_peaks(F.linear(part, weight).numpy(), *(tensor.numpy() for tensor in found))
            if moments:
                centred = part.flatten(0, 1) - mean
                covariance.addmm_(centred.T, centred, alpha=1 / (x.shape[0] * x.shape[1]))
        ctx.save_for_backward(x, weight, winners, mean)
        return peak, mean, covariance

    @staticmethod
    @once_differentiable
    @torch.autocast('cpu', enabled=False)
    def backward(
        ctx: Any, grad: Tensor, grad_mean: Tensor, grad_covariance: Tensor
    ) -> tuple[Tensor | None, ...]:
        x, weight, winners, mean = ctx.saved_tensors
        rows = x.flatten(0, 1)
        slope = (grad_covariance + grad_covariance.T) / len(rows)
        grad_x = torch.addmm(grad_mean / len(rows) - mean @ slope, rows, slope).view_as(x)
        grad_weight = torch.zeros_like(weight)
        tensors = grad.contiguous(), winners, x, weight, grad_x, grad_weight
        _add_winners_gradient(*(tensor.detach().numpy() for tensor in tensors))
        return grad_x, grad_weight, None
