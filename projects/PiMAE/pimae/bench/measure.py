"""Time and peak memory, of a function or of a command."""

import ctypes
import platform
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from tempfile import TemporaryFile
from typing import Any, NamedTuple

import psutil

_LEAST_CALLS, _LEAST_SECONDS, _MOST_SECONDS = 3, 0.25, 5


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

    def row(self, name: str, count: int = 1, baseline: tuple[str, float] | None = None) -> Row:
        """The row for one of ``count`` items, given a baseline's name and its seconds for all."""
        versus = (baseline[0], baseline[1] / self.seconds) if baseline else ()
        return Row(name, self.seconds / count, self.peak_mb, *versus)


def _gpu() -> Any:
    """``torch.cuda`` if it is in use. The converters are timed without importing torch."""
    torch = sys.modules.get('torch')
    return torch.cuda if torch and torch.cuda.is_initialized() else None


def now() -> float:
    """The time in seconds, once the GPU has finished its queued work."""
    if gpu := _gpu():
        gpu.synchronize()
    return time.perf_counter()


@contextmanager
def watch_memory() -> Iterator[Callable[[], float]]:
    """Yield a function giving the peak growth so far in MB, of the GPU or else of this process."""
    if platform.libc_ver()[0] == 'glibc':
        ctypes.CDLL(None).malloc_trim(0)  # Reusing memory that was freed would not count as growth.
    process, done = psutil.Process(), threading.Event()
    start = peak = process.memory_info().rss
    if gpu := _gpu():
        gpu.reset_peak_memory_stats()
        gpu_start = gpu.memory_allocated()

    def poll() -> None:
        nonlocal peak
        while not done.wait(0.005):
            peak = max(peak, process.memory_info().rss)

    def growth() -> float:
        on_gpu = gpu.max_memory_allocated() - gpu_start if gpu else 0
        return (on_gpu or max(peak, process.memory_info().rss) - start) / 1e6

    thread = threading.Thread(target=poll, daemon=True)
    thread.start()
    try:
        yield growth
    finally:
        done.set()
        thread.join()


def _once(function: Callable[[], object]) -> float:
    start = now()
    function()
    return now() - start


def median_seconds(function: Callable[[], object]) -> float:
    """The median of at least three calls, or of fewer slow ones, after one call to warm up."""
    function()
    times = [_once(function)]
    while sum(times) < (_MOST_SECONDS if len(times) < _LEAST_CALLS else _LEAST_SECONDS):
        times.append(_once(function))
    return statistics.median(times)


def measure(function: Callable[[], object]) -> Measurement:
    """``median_seconds``, and the memory of one more call."""
    seconds = median_seconds(function)
    with watch_memory() as growth:
        _held = function()  # The result counts too.
        return Measurement(seconds, growth())


def compare(
    name: str, ours: Callable[[], object], peers: Mapping[str, Callable], count: int = 1
) -> Row:
    """The row for one of the ``count`` items of a call, beside the fastest of the ``peers``."""
    measurement = measure(ours)
    times = {peer: median_seconds(function) for peer, function in peers.items()}
    return measurement.row(name, count, min(times.items(), key=lambda x: x[1], default=None))


def as_flags(**options: object) -> list[str]:
    """Keywords as the options of a command."""
    return [f'--{name.replace("_", "-")}={value}' for name, value in options.items()]


def run_command(*arguments: object, env: Mapping[str, str] | None = None) -> Measurement:
    """The time and the peak memory of ``pimae ARGUMENTS``, start-up included."""
    return run_python('-m', 'pimae', *arguments, env=env)


def run_python(*arguments: object, env: Mapping[str, str] | None = None) -> Measurement:
    """The same for ``python ARGUMENTS``."""
    command = [sys.executable, *map(str, arguments)]
    start, peak = time.perf_counter(), 0
    with TemporaryFile('w+', errors='replace') as errors:
        with psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=errors, env=env) as process:
            while process.poll() is None:
                with suppress(psutil.NoSuchProcess):
                    peak = max(peak, process.memory_info().rss)
                time.sleep(0.005)
        seconds = time.perf_counter() - start
        if process.returncode:
            errors.seek(0)
            cause = errors.read().strip().rpartition('\n')[2]
            raise RuntimeError(f'a command ended with status {process.returncode}: {cause}')
    return Measurement(seconds, peak / 1e6)
