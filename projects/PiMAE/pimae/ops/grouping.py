"""Reading values at indices."""

import math

from torch import Tensor


def group(values: Tensor, indices: Tensor) -> Tensor:
    """Take rows of ``values`` ``(B, N, C)`` at ``indices`` ``(B, ...)``, giving ``(B, ..., C)``."""
    if values.ndim != 3 or indices.shape[0] != values.shape[0]:
        raise ValueError(
            f'expected (B, N, C) and (B, ...), not {tuple(values.shape)} and {tuple(indices.shape)}'
        )
    batch, _, channels = values.shape
    rows = indices.reshape(batch, math.prod(indices.shape[1:]), 1)
    return values.gather(1, rows.expand(-1, -1, channels)).view(*indices.shape, channels)


def interpolate(values: Tensor, indices: Tensor, weights: Tensor) -> Tensor:
    """Sum the rows of ``values`` ``(B, N, C)`` at ``indices`` ``(B, Q, k)``, giving ``(B, Q, C)``.

    Each row is multiplied by its entry of ``weights`` ``(B, Q, k)``, which is not normalised.
    """
    if indices.ndim != 3 or weights.shape != indices.shape:
        raise ValueError(
            f'expected two of (B, Q, k), not {tuple(indices.shape)} and {tuple(weights.shape)}'
        )
    return (group(values, indices) * weights[..., None]).sum(2)
