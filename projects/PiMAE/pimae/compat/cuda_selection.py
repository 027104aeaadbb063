"""Some wrappers of mmcv select the GPU of their input, which fails when that is on the CPU."""

from types import SimpleNamespace
from typing import Any

import torch


class _Torch:
    """``torch``, with the CPU's index as the current device: only a real GPU is then selected."""

    cuda = SimpleNamespace(current_device=lambda: -1, set_device=torch.cuda.set_device)

    def __getattr__(self, name: str) -> Any:
        return getattr(torch, name)


def repair(wrapper: Any) -> None:
    wrapper.torch = _Torch()
