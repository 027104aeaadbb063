"""A model's floor: the time that its matrix products would take at the machine's best rate."""

import math
from collections.abc import Callable
from unittest.mock import patch

import torch
from mmengine.device import get_device
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode, flop_registry

from pimae.bench.measure import median_seconds
from pimae.layers import attention_kernels, stand_ins
from pimae.ops import parallel

_aten = torch.ops.aten
_IN_PLACE = {_aten.addmm_: _aten.addmm, _aten.baddbmm_: _aten.baddbmm}


class Floor:
    """Reads the matrix rate when made and at each use, and keeps the best reading.

    One that other work disturbed would flatter the model.
    """

    def __init__(self) -> None:
        self.rate = matrix_rate()

    def seconds(self, function: Callable[[], object]) -> float:
        self.rate = max(self.rate, matrix_rate())
        return count_flops(function) / self.rate


def matrix_rate() -> float:
    """FLOP/s of a large product: 2048-square float32 on the CPU, 8192-square bf16 on a GPU."""
    side, dtype = (2048, torch.float32) if get_device() == 'cpu' else (8192, torch.bfloat16)
    a, b, out = torch.randn(3, side, side, device=get_device(), dtype=dtype)
    return 2 * side**3 / median_seconds(lambda: torch.mm(a, b, out=out))


def count_flops(function: Callable[[], object]) -> int:
    """The FLOPs that PyTorch's counter finds in a call, with attention and convolution plain.

    The counter sees neither into the CPU's fused attention nor into other threads. Our tiled
    attention and a GPU's fused one compute their weights twice, which must not raise the floor.
    """
    # Registered formulas are wrapped to take tensors, and custom ones take shapes.
    formulas = {op: flop_registry[twin].__wrapped__ for op, twin in _IN_PLACE.items()}
    with (
        patch.object(attention_kernels, '_FEWEST', math.inf),
        patch.object(stand_ins, '_FEWEST_CHANNELS', math.inf),
        patch.object(parallel, '_run_team', None),
        sdpa_kernel(SDPBackend.MATH),
        FlopCounterMode(display=False, custom_mapping=formulas) as counter,
    ):
        function()
    return counter.get_total_flops()
