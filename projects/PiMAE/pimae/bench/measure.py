"""Timing, peak memory and the machine's matrix rate."""

import statistics
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import psutil
import torch


class Row(NamedTuple):
    """One result. ``ratio`` is the baseline's time over ours, so above 1 means we are faster."""

    name: str
    seconds: float
    peak_mb: float | None = None
    baseline: str | None = None
    ratio: float | None = None


class Measurement(NamedTuple):
    seconds: float
    peak_mb: float


def now() -> float:
    """The time in seconds, once the GPU has finished its queued work."""
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()


@contextmanager
def watch_memory() -> Iterator[Callable[[], float]]:
    """Yield a function giving the peak growth so far in MB, of this process or else of the GPU."""
    process, done = psutil.Process(), threading.Event()
    start = peak = process.memory_info().rss
    gpu = torch.cuda.is_initialized()
    if gpu:
        torch.cuda.reset_peak_memory_stats()
        gpu_start = torch.cuda.memory_allocated()

    def poll() -> None:
        nonlocal peak
        while not done.wait(0.005):
            peak = max(peak, process.memory_info().rss)

    def growth() -> float:
        on_gpu = torch.cuda.max_memory_allocated() - gpu_start if gpu else 0
        return (on_gpu or max(peak, process.memory_info().rss) - start) / 1e6

    thread = threading.Thread(target=poll, daemon=True)
    thread.start()
    try:
        yield growth
    finally:
        done.set()
        thread.join()


def measure(function: Callable[[], object], repeats: int = 5) -> Measurement:
    """The median time of ``repeats`` calls, and the memory of one, after a call to warm up."""
    function()
    with watch_memory() as growth:
        function()
        peak_mb = growth()
    times = []
    for _ in range(repeats):
        start = now()
        function()
        times.append(now() - start)
    return Measurement(statistics.median(times), peak_mb)


def matrix_rate(device: str = 'cpu') -> float:
    """FLOP/s of a large product: 2048-square float32 on the CPU, 8192-square bf16 on a GPU."""
    side, dtype = (2048, torch.float32) if device == 'cpu' else (8192, torch.bfloat16)
    a, b, out = torch.randn(3, side, side, device=device, dtype=dtype)
    return 2 * side**3 / measure(lambda: torch.mm(a, b, out=out), repeats=9).seconds
