"""The paper's pre-training through the real Runner, data loading included, on generated rooms.

On the CPU: batch 16 in float32. On a GPU: the shipped settings, which are batch 256, bf16 and
``torch.compile``.
"""

import multiprocessing
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import torch
from mmengine.hooks import Hook
from mmengine.runner import Runner

from pimae import apis
from pimae.bench.measure import Row, matrix_rate, now, watch_memory
from pimae.prepare.rooms import prepare_rooms

# A sample's forward and backward pass once the avoidable work is gone; see docs/speed.md.
FLOOR_FLOP = 12.2e9
_WARM_EPOCHS = 1


class _Result(NamedTuple):
    seconds_per_sample: float
    peak_mb: float
    floor: float


class _Clock(Hook):
    """Times whole epochs, so that everything between two steps counts."""

    def __init__(self) -> None:
        self.times: list[float] = []

    def before_train_epoch(self, runner: Runner) -> None:
        self.times.append(now())

    def after_train_epoch(self, runner: Runner) -> None:
        self.end = now()


def run() -> Iterator[Row]:
    gpu = torch.cuda.is_available()
    with tempfile.TemporaryDirectory() as folder:
        rooms = Path(folder) / 'rooms'
        prepare_rooms(rooms, 2850 if gpu else 54, seed=0)  # 10 or 3 batches, after the held-out
        batch, epochs = (256, 21) if gpu else (16, 5)
        result = _in_new_process(rooms, batch, epochs)
        name = torch.cuda.get_device_name() if gpu else 'CPU'
        seconds, ratio = result.seconds_per_sample, result.floor / result.seconds_per_sample
        yield Row(
            f'pretrain/sample, batch {batch}, {name}', seconds, result.peak_mb, 'floor', ratio
        )
        yield Row('pretrain/floor', result.floor)
        if not gpu:
            small = _in_new_process(rooms, 4, 1 + _WARM_EPOCHS)
            extra_seconds = (seconds * batch - small.seconds_per_sample * 4) / (batch - 4)
            extra_mb = (result.peak_mb - small.peak_mb) / (batch - 4)
            yield Row(f'pretrain/each extra sample, batch 4 to {batch}', extra_seconds, extra_mb)


def _in_new_process(rooms: Path, batch: int, epochs: int) -> _Result:
    """A process that has run something else would reuse its freed memory and seem to need less."""
    with ProcessPoolExecutor(1, multiprocessing.get_context('spawn')) as pool:
        return pool.submit(_train, rooms, batch, epochs).result()


def _train(rooms: Path, batch: int, epochs: int) -> _Result:
    options = {
        'log_level': 'ERROR',
        'default_hooks.compile.min_steps': 0,
        'env_cfg.mp_cfg.mp_start_method': 'spawn',
    }
    cfg = apis.load_config('pimae/pretrain_sunrgbd', options)
    cfg.val_cfg = cfg.val_dataloader = cfg.val_evaluator = None
    runner = apis.build_trainer(
        cfg, data=rooms, work_dir=rooms.parent / f'batch{batch}', epochs=epochs, batch_size=batch
    )
    clock = _Clock()
    runner.register_hook(clock, 'HIGHEST')
    device = 'cuda' if torch.cuda.is_available() else 'cpu'
    rate = matrix_rate(device)
    with watch_memory() as growth:
        runner.train()
        peak_mb = growth()
    rate = max(rate, matrix_rate(device))  # A disturbed reading would flatter us.
    samples = (epochs - _WARM_EPOCHS) * len(runner.train_dataloader) * batch
    return _Result((clock.end - clock.times[_WARM_EPOCHS]) / samples, peak_mb, FLOOR_FLOP / rate)
