"""Dropout that is cheap on the CPU."""

import torch
import torch.nn.functional as F
from torch import Tensor

_LEVELS = 2**16


def dropout(x: Tensor, rate: float, training: bool) -> Tensor:
    """``F.dropout``, with the rate rounded to a multiple of 2**-16 on the CPU.

    There torch draws one random number per element on one thread, which costs more than the
    layer being regularised. Here each 64-bit draw decides four elements.
    """
    if not training or rate == 0:
        return x
    if x.device.type != 'cpu' or torch.compiler.is_compiling():
        return F.dropout(x, rate)
    words = torch.empty((x.numel() + 3) // 4, dtype=torch.int64).random_(-(2**63), None)
    draws = words.view(torch.int16)[: x.numel()].view(x.shape)
    dropped = round(rate * _LEVELS)
    keep = draws >= dropped - _LEVELS // 2
    return x * keep.to(x.dtype).mul_(_LEVELS / (_LEVELS - dropped))
