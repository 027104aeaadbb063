"""Numbers from the host, put on a device without waiting for it."""

from collections.abc import Sequence

import torch
from torch import Tensor


def constant_like(x: Tensor, values: Sequence) -> Tensor:
    """``x.new_tensor(values)``, whose copy would wait for all the work queued on a GPU."""
    return torch.tensor(values, dtype=x.dtype).to(x.device, non_blocking=True)
