"""A user's cloud, from a file of any known kind or from an array."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pimae.errors import UserError
from pimae.io.arrays import read_any_npy
from pimae.io.meshes import read_ply
from pimae.io.points import read_points

CLOUD_ENDINGS = ('.ply', '.pcd', '.npy', '.bin')
MAX_BYTES = 2**30


class Cloud(NamedTuple):
    """Finite float64 ``positions`` (N, 3), and their ``colors`` (N, 3) from 0 to 1 if known."""

    positions: np.ndarray
    colors: np.ndarray | None


def read_cloud(path: Path) -> Cloud:
    """Read a cloud by its file's ending. Points that were not measured are left out."""
    ending = path.suffix.lower()
    if ending not in CLOUD_ENDINGS:
        raise UserError(f'{path}: a cloud ends in one of {", ".join(CLOUD_ENDINGS)}')
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f'{path}: over the limit of {MAX_BYTES:,} bytes for a cloud. Thin it first')
    if ending in ('.ply', '.pcd'):
        positions, colors = (read_ply if ending == '.ply' else _read_pcd)(path)
        return as_cloud(positions if colors is None else np.hstack([positions, colors]), path)
    if ending == '.npy':
        return as_cloud(read_any_npy(path), path)
    cloud = as_cloud(read_points(path), path)
    if cloud.colors is None:  # The file has no header, so this is the only sign of another layout.
        raise UserError(f'{path}: its values are not rows of x, y, z, r, g, b. Save it as .npy')
    return cloud


def as_cloud(values: ArrayLike, where: object) -> Cloud:
    """The cloud in rows (N, 3 or more). Of six columns, the last three may be colours."""
    rows = np.asarray(values)
    if rows.dtype.kind not in 'iuf' or rows.ndim != 2 or not 3 <= rows.shape[1] <= 16:
        raise UserError(
            f'{where}: expected numbers in rows of x, y, z, found {rows.shape} {rows.dtype}'
        )
    # Sensors mark a pixel without a depth by NaN or by zeros.
    rows = rows[np.isfinite(rows[:, :3]).all(1) & rows[:, :3].any(1)]
    if not len(rows):
        raise UserError(f'{where}: has no points')
    rest, colors = rows[:, 3:], None
    if rest.shape[1] == 3 and rest.min() >= 0 and rest.max() <= 255:  # Normals have both signs.
        colors = rest.astype(np.float32) / np.float32(255 if rest.max() > 1 else 1)
    return Cloud(rows[:, :3].astype(np.float64), colors)


def _read_pcd(path: Path) -> tuple[np.ndarray, np.ndarray | None]:
    try:
        import open3d  # Slow to import, and seldom needed.
    except ImportError as error:  # Its wheel needs system libraries that servers often lack.
        raise UserError(
            f'{path}: PCD files are read by Open3D, which cannot load ({error}). '
            'Install what it lacks, or save the cloud as PLY'
        ) from None

    # The library makes up the points that a text file lacks, from whatever was in memory.
    header, is_text, rows = path.read_bytes().partition(b'DATA ascii')
    promised = re.search(rb'POINTS\s+(\d+)', header) if is_text else None
    if promised and rows.rstrip().count(b'\n') < int(promised[1]):
        raise UserError(f'{path}: not a whole PCD file, as it has fewer rows than POINTS')
    with open3d.utility.VerbosityContextManager(open3d.utility.VerbosityLevel.Error):
        cloud = open3d.io.read_point_cloud(path, format='pcd')
    if not cloud.has_points():  # It raises nothing for a file that it cannot read.
        raise UserError(f'{path}: not a whole PCD file with the fields x, y and z')
    return np.array(cloud.points), np.array(cloud.colors) if cloud.has_colors() else None
