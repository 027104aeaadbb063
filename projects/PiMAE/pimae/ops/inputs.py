"""What the operators ask of their arguments."""

import torch
from torch import Tensor


def check_clouds(**clouds: Tensor) -> None:
    """Refuse all but ``(B, N, 3)`` tensors with one batch size and one device."""
    first = next(iter(clouds.values()))
    for name, cloud in clouds.items():
        if cloud.ndim != 3 or cloud.shape[2] != 3:
            raise ValueError(f'{name} must be (B, N, 3), not {tuple(cloud.shape)}')
        if cloud.shape[0] != first.shape[0] or cloud.device != first.device:
            raise ValueError(f'{" and ".join(clouds)} differ in batch size or device')


def full_precision(values: Tensor) -> Tensor:
    """Widen to float32, in which metres keep their millimetres. Float64 is left alone."""
    return values if values.dtype == torch.float64 else values.float()


def kernel_input(values: Tensor) -> Tensor:
    """The form that every kernel takes: contiguous float32 without a gradient."""
    return values.detach().float().contiguous()
