"""Running compiled loops on torch's own CPU threads."""

import ctypes
from collections.abc import Callable
from typing import TypeVar

import numba
import torch
from torch import Tensor

T = TypeVar('T')

# Sums may be reordered, which vectorises them. NaN and infinity keep their meaning.
compiled: Callable[[Callable], Callable] = numba.njit(
    cache=True, nogil=True, error_model='numpy', fastmath={'reassoc', 'contract'}
)

_Task = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_run_team = getattr(ctypes.CDLL(torch._C.__file__), 'GOMP_parallel', None)  # None on Windows


def suits_loops(x: Tensor) -> bool:
    """Whether ``x`` is float32 in main memory, and no graph is being recorded from it."""
    recording = torch.compiler.is_compiling() or torch.jit.is_tracing()
    return not recording and x.device.type == 'cpu' and x.dtype == torch.float32


def spread(work: Callable[[slice], T], count: int) -> list[T]:
    """Call ``work`` with each thread's share of ``range(count)``, and list the results in order.

    The threads are torch's OpenMP team, which spins between two operators and would take the
    cores from any other pool. Inside ``work``, torch uses one thread and records no gradient.
    """
    threads = max(min(torch.get_num_threads(), count), 1) if _run_team else 1
    shares, results, errors = iter(range(threads)), {}, []

    def take_shares(_: object = None) -> None:
        try:
            with torch.inference_mode(), torch.autocast('cpu', enabled=False):
                for index in shares:
                    share = slice(index * count // threads, (index + 1) * count // threads)
                    results[index] = work(share)
        except BaseException as error:  # It cannot pass through C.
            errors.append(error)

    if _run_team and threads > 1:
        _run_team(_Task(take_shares), None, torch.get_num_threads(), 0)
    else:
        take_shares()
    if errors:
        raise errors[0]
    return [results[index] for index in range(threads)]
