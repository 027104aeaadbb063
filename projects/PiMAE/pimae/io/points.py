"""Point cloud files."""

from pathlib import Path

import numpy as np

from pimae.errors import UserError

MAX_POINTS = 50_000_000


def read_points(path: str | Path) -> np.ndarray:
    """The (N, 6) float32 rows ``x, y, z, r, g, b`` of a ``.bin`` file."""
    size = Path(path).stat().st_size
    if size == 0 or size % 24:
        raise UserError(f'{path}: {size} bytes is not one or more points of six float32 values')
    if size // 24 > MAX_POINTS:
        raise UserError(f'{path}: {size // 24:,} points, over the limit of {MAX_POINTS:,}')
    return np.fromfile(path, dtype='<f4').reshape(-1, 6)
