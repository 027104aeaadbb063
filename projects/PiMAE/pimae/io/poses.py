"""Camera poses and gravity vectors."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pimae.errors import UserError
from pimae.io.text import LARGE_FILE, read_numbers, read_rows


def read_pose(path: Path) -> np.ndarray | None:
    """A (4, 4) camera-to-world matrix, or ``None`` where tracking was lost (``-inf``, ``nan``)."""
    return as_pose(read_numbers(path), path)


def as_pose(values: np.ndarray, where: object) -> np.ndarray | None:
    """``read_pose`` for numbers in a flat array. ``where`` names their place."""
    if len(values) not in (12, 16):
        raise UserError(f'{where}: {len(values)} numbers; expected a 4x4 or 3x4 pose')
    if not (np.abs(values) < 1e30).all():
        return None
    pose = np.append(values, [0, 0, 0, 1])[:16].reshape(4, 4)
    rotation = pose[:3, :3]
    if not np.allclose(pose[3], [0, 0, 0, 1], atol=1e-4):
        raise UserError(f'{where}: the last row of a pose is 0 0 0 1. Is it transposed?')
    if not np.allclose(rotation @ rotation.T, np.eye(3), atol=0.02) or np.linalg.det(rotation) < 0:
        raise UserError(f'{where}: the upper left 3x3 is not a rotation')
    return pose


def read_trajectory(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """The (T,) times in seconds and (T, 3, 3) camera-to-world rotations of a TUM trajectory."""
    from scipy.spatial.transform import Rotation  # Slow to import, and seldom needed.

    rows = read_rows(path, LARGE_FILE)
    if not rows or any(len(row) != 8 for row in rows):
        raise UserError(f'{path}: expected lines of time tx ty tz qx qy qz qw')
    table = np.array(rows)
    tracked = np.abs(np.hypot.reduce(table[:, 4:], axis=1) - 1) < 0.02
    table = table[tracked & np.isfinite(table[:, 0])]
    if not len(table):
        raise UserError(f'{path}: no line ends in a unit quaternion')
    return table[:, 0], Rotation.from_quat(table[:, 4:]).as_matrix()


def unit_vector(values: Sequence[float] | np.ndarray, where: object) -> np.ndarray:
    """Three numbers scaled to length 1. ``where`` names their place."""
    if len(values) != 3 or not 1e-6 < np.abs(values).max() < 1e6:
        raise UserError(f'{where}: expected a direction: three finite numbers, not all zero')
    return np.divide(values, np.linalg.norm(values))


def read_gravity(path: Path) -> np.ndarray:
    """The (3,) unit vector in a text file, which points down."""
    return unit_vector(read_numbers(path), path)
