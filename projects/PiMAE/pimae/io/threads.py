"""Working through many files in threads."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from threadpoolctl import threadpool_limits

T = TypeVar('T')
R = TypeVar('R')

_MAX_THREADS = 8


def thread_map(function: Callable[[T], R], items: Iterable[T]) -> Generator[R, None, None]:
    """``map`` in threads, with few items in flight. Codecs, numpy and disks release the GIL."""
    usable = os.sched_getaffinity(0) if hasattr(os, 'sched_getaffinity') else ()
    threads = min(len(usable) or os.cpu_count() or 1, _MAX_THREADS) + 1  # One waits for the disk.
    pending: deque[Future[R]] = deque()
    # BLAS's own threads would spin against these, even for a 3x3 inverse.
    with threadpool_limits(1), ThreadPoolExecutor(threads) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
