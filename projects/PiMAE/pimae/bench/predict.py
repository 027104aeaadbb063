"""``pimae predict`` as a user runs it, with the paper's PiMAE on generated 640 x 480 frames."""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

import pimae
from pimae import apis
from pimae.bench.measure import Row, measure
from pimae.bench.prepare import record_frames, run_command
from pimae.registry import MODELS

_SIZE, _INTRINSICS, _UNIT = (640, 480), '529.5,529.5,320,240', 0.001
_FOLDERS = (24, 96)


def run() -> Iterator[Row]:
    command = [sys.executable, '-m', 'pimae', '--help']
    timing = measure(lambda: subprocess.run(command, check=True, stdout=subprocess.DEVNULL))
    yield Row('pimae --help', timing.seconds)
    with TemporaryDirectory() as name:
        folder = Path(name)
        checkpoint = _save_untrained(folder / 'final.pth')
        for count in _FOLDERS:
            record_frames(folder / str(count), count, _SIZE)
        color, depth = (folder / str(_FOLDERS[0]) / f'0-{x}' for x in ('color.jpg', 'depth.png'))

        model = pimae.load(checkpoint)
        timing = measure(
            lambda: model.predict(color, depth, intrinsics=_INTRINSICS, depth_unit=_UNIT), 9
        )
        yield Row('features of a frame, from its files', *timing)

        def predict(color: Path, depth: Path, *more: str) -> tuple[float, float]:
            camera = '--intrinsics', _INTRINSICS, '--depth-unit', str(_UNIT)
            frames = '--color', color, '--depth', depth
            return run_command(
                'predict', checkpoint, '--out', folder / 'out', *frames, *camera, *more
            )

        yield Row('pimae predict, one frame with its report', *predict(color, depth))
        for count in _FOLDERS:
            frames = folder / str(count)
            yield Row(f'pimae predict, {count} frames', *predict(frames, frames, '--pictures', '0'))


def _save_untrained(path: Path) -> Path:
    cfg = apis.load_config('pimae/pretrain_sunrgbd')
    weights = MODELS.build(cfg.model).state_dict()
    torch.save(dict(state_dict=weights, meta=dict(pimae=dict(config=cfg.to_dict()))), path)
    return path
