"""``pimae prepare rgbd`` as a user runs it, start-up included, on generated 730 x 530 frames."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil
from PIL import Image

from pimae.bench.measure import Measurement, Row

_WIDTH, _HEIGHT, _FOCAL = 730, 530, 529.5


def run() -> Iterator[Row]:
    yield time_frames(500)


def time_frames(frames: int) -> Row:
    """The time per frame and the command's peak memory. Needs 1.4 MB of temporary disk a frame."""
    with TemporaryDirectory() as folder:
        source = Path(folder, 'source')
        record_frames(source, frames, (_WIDTH, _HEIGHT))
        camera = f'{_FOCAL},{_FOCAL},{_WIDTH / 2},{_HEIGHT / 2}'
        return time_command('rgbd', frames, source, '--intrinsics', camera, '--depth-unit', '0.001')


def time_command(kind: str, frames: int, *arguments: str | Path) -> Row:
    """Run ``pimae prepare KIND ARGUMENTS`` into a temporary folder, for that many frames."""
    with TemporaryDirectory() as out:
        seconds, peak_mb = run_command('prepare', kind, *arguments, out)
    return Row(f'prepare {kind}, one of {frames} frames', seconds / frames, peak_mb)


def run_command(*arguments: str | Path) -> Measurement:
    """The time and the peak memory of ``pimae ARGUMENTS``, in a process of its own."""
    command = [sys.executable, '-m', 'pimae', *arguments]
    start, peak = time.perf_counter(), 0
    with psutil.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, process.memory_info().rss)
            time.sleep(0.02)
    if process.returncode:
        raise RuntimeError(f'pimae {arguments[0]} ended with status {process.returncode}')
    return Measurement(time.perf_counter() - start, peak / 1e6)


def record_frames(source: Path, frames: int, size: tuple[int, int]) -> None:
    """Link one view of a floor and wall many times. Noise keeps it from decoding too easily."""
    rng, (width, height) = np.random.default_rng(0), size
    below_horizon = (np.arange(height)[:, None] - height / 2) / _FOCAL
    depth = 1 / np.maximum(below_horizon, 0.25) + rng.normal(0, 0.005, (height, width))
    color = rng.normal(128, 10, (height, width, 3)).astype(np.uint8)
    source.mkdir()
    Image.fromarray((depth * 1000).astype(np.uint16)).save(source / '0-depth.png')
    Image.fromarray(color).save(source / '0-color.jpg', quality=90)
    for index in range(1, frames):
        for name in ('depth.png', 'color.jpg'):
            os.link(source / f'0-{name}', source / f'{index}-{name}')
