"""Having glibc keep freed memory while a model runs on the CPU.

It otherwise maps each large activation afresh, and the page faults take a fifth of a step.
"""

import ctypes
import platform

import torch
from mmengine.hooks import Hook
from mmengine.runner import Runner

from pimae.registry import HOOKS

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX = -1, -3, -4


def keep_freed_memory(keep: bool) -> None:
    """Switch it for the whole process. Off is where glibc's own settings settle."""
    if platform.libc_ver()[0] == 'glibc' and not torch.cuda.is_available():
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_TRIM_THRESHOLD, -1 if keep else 64 << 20)
        mallopt(_M_MMAP_MAX, 0 if keep else 65536)
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)


@HOOKS.register_module()
class ReuseMemoryHook(Hook):
    """Keeps freed memory for the length of a training or a test."""

    def before_train(self, runner: Runner) -> None:
        keep_freed_memory(True)

    def after_train(self, runner: Runner) -> None:
        keep_freed_memory(False)

    before_test, after_test = before_train, after_train
