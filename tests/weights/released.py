"""Checkpoints in the layouts of the released code, and inputs for them.

``released.json`` holds the names and shapes of the tensors that BLVLab/PiMAE (6711e07) and
facebookresearch/3detr (a5d1aad) save, and what those models return for the weights and inputs
made here. ``<3>`` in a name stands for blocks 0 to 2.
"""

import json
import re
import zlib
from argparse import Namespace
from pathlib import Path

import numpy as np
import torch

from pimae import ops

RELEASED = json.loads(Path(__file__).with_name('released.json').read_text())
IMAGE_SIZE = (48, 80)


def values(name, shape):
    """A tensor that depends only on its name, in any version of torch."""
    if name.endswith('num_batches_tracked'):
        return torch.tensor(7)
    if name.endswith('pos_embed'):
        return position_table(shape[-1])
    x = np.random.RandomState(zlib.crc32(name.encode())).uniform(-1, 1, shape)
    if name.endswith('weight') and len(shape) > 1:
        x *= (4 / np.prod(shape[1:])) ** 0.5
    elif name.endswith(('weight', 'running_var')):
        x = 1 + 0.4 * x
    elif not name.endswith('gauss_B'):
        x *= 0.2
    return torch.from_numpy(x).float()


def position_table(width):
    row, column = np.indices((IMAGE_SIZE[0] // 16, IMAGE_SIZE[1] // 16)).reshape(2, -1, 1)
    rates = np.logspace(0, -4, width // 4, endpoint=False)
    waves = [wave(place * rates) for place in (column, row) for wave in (np.sin, np.cos)]
    return torch.from_numpy(np.hstack(waves)).float()[None]


def weights(*groups):
    """The tensors of groups of ``released.json``, a later group replacing an earlier one's."""
    shapes = {}
    for group in groups:
        for name, shape in RELEASED['tensors'][group].items():
            blocks = re.search(r'<(\d+)>', name)
            for index in range(int(blocks[1]) if blocks else 1):
                shapes[re.sub(r'<\d+>', str(index), name)] = shape
    return {name: values(name, shape) for name, shape in shapes.items()}


def detector_checkpoint(name):
    """A small 3DETR as its training saves it: options in a Namespace, scores as NumPy scalars."""
    case = RELEASED[name]
    return dict(
        model=weights('3detr', name),
        optimizer={},
        epoch=1079,
        args=Namespace(**case['args']),
        best_val_metrics={0.25: {'mAP': np.float32(0.58), 'AR': np.float64(0.9)}},
    )


def cloud(seed, count=3000):
    points = np.random.RandomState(seed).uniform((-1, 1, -0.5), (1, 2.5, 0.3), (1, count, 3))
    return torch.from_numpy(points).float()


def frame(seed):
    """A cloud (1, 256, 3) in farthest-point order, and RGB bytes (1, H, W, 3)."""
    points = cloud(seed)
    image = np.random.RandomState(seed).randint(256, size=(1, *IMAGE_SIZE, 3))
    return ops.group(points, ops.farthest_point_sample(points, 256)), torch.tensor(image).byte()


def hidden(count):
    """Which of ``count`` tokens the recorded outputs had hidden."""
    return torch.arange(count)[None] % 5 < 3


def sample(tensor):
    """Twelve numbers from all over a tensor."""
    return tensor.flatten()[np.random.RandomState(0).randint(tensor.numel(), size=12)]
