"""From torch 2.6, ``torch.load`` refuses the training log that mmengine keeps in a checkpoint.

The few types in that log are added to torch's allow-list, and ``weights_only`` stays on.
"""

from collections.abc import Callable
from pickle import UnpicklingError
from typing import Any

import numpy as np
import torch


def repair(history_buffer: Any) -> None:
    history = history_buffer.HistoryBuffer

    def statistic(owner: object, name: str) -> Callable:
        # Methods are pickled as calls of `getattr`. The real one would reach any attribute of
        # any allowed object, and from there run anything.
        if owner is not history or name not in ('min', 'max', 'mean', 'current'):
            raise UnpicklingError(f'the checkpoint asks for the attribute {name!r}')
        return getattr(history, name)

    allowed: list[Any] = [history, (statistic, 'builtins.getattr'), np.ndarray, np.dtype]
    allowed += [type(np.dtype(name)) for name in ('float32', 'float64', 'int32', 'int64')]
    # numpy 2 moved these two functions; files written under either version name their own.
    for example in (np.empty(0), np.float64(0)):
        rebuild: Any = example.__reduce__()[0]
        allowed += [
            (rebuild, f'numpy.{core}.multiarray.{rebuild.__name__}') for core in ('core', '_core')
        ]
    torch.serialization.add_safe_globals(allowed)
