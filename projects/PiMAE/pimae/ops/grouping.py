"""Reading values at indices."""

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag


def group(values: Tensor, indices: Tensor) -> Tensor:
    """Take rows of ``values`` ``(B, N, C)`` at ``indices`` ``(B, ...)``, giving ``(B, ..., C)``.

    The indices must lie in ``[0, N)``. That is not checked, since a GPU would have to wait for it.
    """
    rows = _rows(values, indices).flatten()
    return values.flatten(0, 1).index_select(0, rows).view(*indices.shape, values.shape[2])


def interpolate(values: Tensor, indices: Tensor, weights: Tensor) -> Tensor:
    """Sum the rows of ``values`` ``(B, N, C)`` at ``indices`` ``(B, Q, k)``, giving ``(B, Q, C)``.

    Each row is multiplied by its entry of ``weights`` ``(B, Q, k)``, which is not normalised.
    """
    if indices.ndim != 3 or weights.shape != indices.shape:
        raise ValueError(
            f'expected two of (B, Q, k), not {tuple(indices.shape)} and {tuple(weights.shape)}'
        )
    if torch.compiler.is_compiling() or values.dtype != weights.dtype:
        return (group(values, indices) * weights[..., None]).sum(2)
    # One pass with no (B, Q, k, C) in between, as the compiler would make of the line above.
    bags, table = _rows(values, indices).flatten(0, 1), values.flatten(0, 1).contiguous()
    sums = embedding_bag(bags, table, mode='sum', per_sample_weights=weights.flatten(0, 1))
    return sums.view(*indices.shape[:2], values.shape[2])


def _rows(values: Tensor, indices: Tensor) -> Tensor:
    """Indices into the batch laid end to end: whole rows copy faster than ``gather`` reads."""
    if values.ndim != 3 or indices.shape[0] != values.shape[0]:
        raise ValueError(
            f'expected (B, N, C) and (B, ...), not {tuple(values.shape)} and {tuple(indices.shape)}'
        )
    starts = torch.arange(values.shape[0], device=indices.device) * values.shape[1]
    return indices + starts.view(-1, *[1] * (indices.ndim - 1))
