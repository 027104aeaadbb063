"""Point cloud files."""

from pathlib import Path

import numpy as np

from pimae.errors import UserError

MAX_POINTS = 50_000_000
MAX_METRES = 500


def read_points(path: str | Path) -> np.ndarray:
    """The (N, 6) float32 rows ``x, y, z, r, g, b`` of a ``.bin`` file."""
    size = Path(path).stat().st_size
    if size == 0 or size % 24:
        raise UserError(f'{path}: {size} bytes is not one or more points of six float32 values')
    if size // 24 > MAX_POINTS:
        raise UserError(f'{path}: {size // 24:,} points, over the limit of {MAX_POINTS:,}')
    return np.fromfile(path, dtype='<f4').reshape(-1, 6)


def read_sound_points(path: str | Path) -> np.ndarray:
    """``read_points``, refusing what would spoil training: farthest-point sampling seeks it out."""
    points = read_points(path)
    largest = np.abs(points).max()
    if not np.isfinite(largest):
        raise UserError(f'{path}: has values that are NaN or infinite')
    if largest > MAX_METRES:
        raise UserError(
            f'{path}: has a value of {largest:.3g}, and the limit is {MAX_METRES} m from the '
            'origin. Remove outliers, and give coordinates in metres'
        )
    return points
