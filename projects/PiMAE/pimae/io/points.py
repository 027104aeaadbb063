"""Point cloud files."""

from pathlib import Path

import numpy as np

from pimae.errors import UserError


def read_points(path: str | Path) -> np.ndarray:
    """The (N, 6) float32 rows ``x, y, z, r, g, b`` of a ``.bin`` file."""
    size = Path(path).stat().st_size
    if size == 0 or size % 24:
        raise UserError(f'{path}: {size} bytes is not one or more points of six float32 values')
    return np.fromfile(path, dtype='<f4').reshape(-1, 6)
