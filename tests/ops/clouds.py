"""Clouds that are hard on a search: ties, duplicates, clusters, outliers, a distant origin."""

import numpy as np
import torch

KINDS = ('uniform', 'lattice', 'duplicates', 'identical', 'line', 'outlier', 'distant')


def make_clouds(kind, size, seed=0, batch=2):
    rng = np.random.default_rng(seed)
    points = rng.uniform(-1, 1, (batch, size, 3))
    if kind == 'lattice':
        points = np.round(points * 4) / 4
    elif kind == 'duplicates':
        points = points[:, rng.integers(0, size // 3 + 1, size)]
    elif kind == 'identical':
        points[:] = points[:, :1]
    elif kind == 'line':
        points[..., 1:] = 0
    elif kind == 'outlier':
        points[:, size // 2] = 1e4
    elif kind == 'distant':
        points += 3000
    return torch.from_numpy(points.astype(np.float32)).contiguous()


def queries_near(points, count, seed=0):
    """Points of the cloud, every second one moved off it."""
    generator = torch.Generator().manual_seed(seed)
    queries = points[:, torch.randint(points.shape[1], (count,), generator=generator)]
    queries[:, ::2] += torch.randn(queries[:, ::2].shape, generator=generator) / 4
    return queries.contiguous()
