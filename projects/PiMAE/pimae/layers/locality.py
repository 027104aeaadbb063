"""Where tokens lie: relative to each other, and to the floor."""

import torch
from torch import Tensor

_BELOW_FLOOR = 0.02  # the share of the centres that may be noise under the floor


def beyond(centres: Tensor, radius: float) -> Tensor:
    """An attention mask (B, 1, N, N) of the pairs that are ``radius`` or more apart."""
    # cdist squares coordinates, so keep them small.
    centres = centres - centres[:, :1]
    return torch.cdist(centres, centres)[:, None] >= radius


def floor_origin(centres: Tensor) -> Tensor:
    """The point (B, 1, 3) on the floor under the middle of upright ``centres`` (B, N, 3)."""
    lowest = centres[..., 2:].topk(1 + int(_BELOW_FLOOR * centres.shape[1]), 1, largest=False)
    return torch.cat([centres[..., :2].mean(1, keepdim=True), lowest.values[:, -1:]], dim=2)
