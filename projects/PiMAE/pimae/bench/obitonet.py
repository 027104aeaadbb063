"""ObitoNet's loss at the paper's size, and ``pimae prepare tanks`` on a scan of full size."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from PIL import Image

from pimae.bench.measure import Row, measure
from pimae.bench.prepare import time_command
from pimae.io.ply import encode_ply
from pimae.models.completion.losses import chamfer_losses

_POINTS, _SCAN_POINTS, _PHOTOS = 16_384, 5_000_000, 8


def run() -> Iterator[Row]:
    device = 'cuda' if torch.cuda.is_available() else 'cpu'
    clouds = _wall(2 * _POINTS).reshape(2, 1, _POINTS, 3)
    predicted, truth = (torch.from_numpy(cloud).to(device) for cloud in clouds)

    def step() -> None:
        losses = chamfer_losses(predicted.detach().requires_grad_(), truth)
        (losses['l1'] + losses['l2']).backward()

    yield Row(f'obitonet/chamfer, {_POINTS} a side, forward and backward', *measure(step, 15))
    with TemporaryDirectory() as folder:
        _write_scene(Path(folder, 'Wall'))
        row = time_command('tanks', _PHOTOS, folder, '--intrinsics', '1165,1165,959.5,539.5')
    yield row._replace(name=f'{row.name}, {_SCAN_POINTS:,} points')


def _wall(count: int) -> np.ndarray:
    """A rolling surface that lies wholly in front of every camera, which is the dearest case."""
    x, y = np.random.default_rng(0).random((2, count), np.float32) * 5 - 2.5
    return np.stack([x, y, 8 + np.sin(2 * x) * np.cos(2 * y)], axis=1)


def _write_scene(folder: Path) -> None:
    folder.mkdir()
    points = _wall(_SCAN_POINTS)
    (folder / 'Wall.ply').write_bytes(encode_ply(np.hstack([points, points % 1])))
    np.savetxt(folder / 'Wall_trans.txt', np.eye(4))
    noise = np.random.default_rng(0).normal(128, 10, (1080, 1920, 3)).astype(np.uint8)
    poses = []
    for index in range(_PHOTOS):
        Image.fromarray(noise).save(folder / f'{index:06d}.jpg', quality=90)
        poses.append(f'{index} {index} 0\n1 0 0 {index / 10}\n0 1 0 0\n0 0 1 0\n0 0 0 1\n')
    (folder / 'Wall_COLMAP_SfM.log').write_text(''.join(poses))
