"""Start-up, and prediction from files with the paper's PiMAE on 640 x 480 frames."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

import pimae
from pimae import apis
from pimae.bench import sources
from pimae.bench.measure import Measurement, Row, as_flags, measure, run_command, run_python
from pimae.registry import MODELS

_SIZE, _FRAMES = (640, 480), 96
_CAMERA: dict = dict(intrinsics=sources.intrinsics(*_SIZE), depth_unit=0.001)


def time_startup() -> Iterator[Row]:
    """Each row is a new process. Importing torch is the part that no PyTorch program avoids."""
    yield run_command('--help').row('startup/pimae --help')
    for module in ('pimae', 'torch'):
        yield run_python('-c', f'import {module}').row(f'startup/import {module}')
    with _untrained(1) as (checkpoint, frames):
        load = run_python('-c', 'import sys, pimae; pimae.load(sys.argv[1])', checkpoint)
        yield load.row('startup/pimae.load')
        env = dict(os.environ, NUMBA_CACHE_DIR=str(frames.parent / 'numba'))
        for run in ('first', 'later'):
            yield _predict(checkpoint, frames, env=env).row(f'startup/pimae predict, a {run} run')


def time_folders() -> Iterator[Row]:
    with _untrained(_FRAMES) as (checkpoint, frames):
        model, files = pimae.load(checkpoint), (frames / '0-color.jpg', frames / '0-depth.png')
        yield measure(lambda: model.predict(*files, **_CAMERA)).row('predict/Python, one frame')
        command = _predict(checkpoint, frames, '--pictures=0')
        yield command.row(f'predict/command, one of {_FRAMES} frames', _FRAMES)


def _predict(checkpoint: Path, frames: Path, *more: str, env: dict | None = None) -> Measurement:
    flags = as_flags(color=frames, depth=frames, out=frames.parent / 'out', **_CAMERA)
    return run_command('predict', checkpoint, *flags, *more, env=env)


@contextmanager
def _untrained(count: int) -> Iterator[tuple[Path, Path]]:
    """A checkpoint, and a folder of ``count`` frames."""
    cfg = apis.load_config('pimae/pretrain_sunrgbd')
    weights = MODELS.build(cfg.model).state_dict()
    with TemporaryDirectory() as folder:
        checkpoint, frames = Path(folder, 'final.pth'), Path(folder, 'frames')
        meta = dict(pimae=dict(config=cfg.to_dict()))
        torch.save(dict(state_dict=weights, meta=meta), checkpoint)
        sources.write_rgbd(frames, count, _SIZE)
        yield checkpoint, frames
