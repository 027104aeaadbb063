"""The files that come with a Tanks and Temples scan."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.path import Path as Polygon

from pimae.errors import UserError
from pimae.io.arrays import as_array
from pimae.io.poses import as_pose
from pimae.io.text import LARGE_FILE, read_json, read_numbers, read_rows

_AXES = ('X', 'Y', 'Z')


def read_log(path: Path) -> list[np.ndarray | None]:
    """Each photograph's (4, 4) camera-to-world pose, or ``None`` if it was not registered."""
    rows = read_rows(path, LARGE_FILE)
    poses = []
    for start in range(0, len(rows), 5):
        where = f'{path}, pose {start // 5 + 1}'
        header, *matrix = rows[start : start + 5]
        if [len(row) for row in (header, *matrix)] != [3, 4, 4, 4, 4]:
            raise UserError(f'{where}: expected a line of three integers, then a 4x4 matrix')
        poses.append(None if header[1] == -1 else as_pose(np.ravel(matrix), where))
    return poses


def read_alignment(path: Path) -> np.ndarray:
    """The (4, 4) similarity from the poses' world, which has no scale, to the scan's."""
    values = read_numbers(path)
    if len(values) != 16 or not (np.abs(values) < 1e30).all():
        raise UserError(f'{path}: expected a 4x4 matrix of finite numbers')
    rigid = values.reshape(4, 4).copy()
    rigid[:3, :3] /= np.linalg.norm(rigid[:3, 0]) or 1
    as_pose(rigid.ravel(), path)
    return values.reshape(4, 4)


@dataclass(frozen=True)
class Crop:
    """A prism: ``polygon`` (V, 3) seen along ``axis``, from ``low`` to ``high`` on it."""

    polygon: np.ndarray
    axis: int
    low: float
    high: float

    def contains(self, points: np.ndarray) -> np.ndarray:
        """(N,), for ``points`` (N, 3)."""
        across = [axis for axis in range(3) if axis != self.axis]
        within = (self.low <= points[:, self.axis]) & (points[:, self.axis] <= self.high)
        return within & Polygon(self.polygon[:, across]).contains_points(points[:, across])


def read_crop(path: Path) -> Crop:
    """An Open3D ``SelectionPolygonVolume``."""
    fields = read_json(path)
    axis = str(fields.get('orthogonal_axis')).upper() if isinstance(fields, dict) else None
    if axis not in _AXES:
        raise UserError(f'{path}: not a crop file, whose orthogonal_axis is X, Y or Z')
    polygon = as_array(fields.get('bounding_polygon'), (-1, 3), f'{path}, bounding_polygon')
    limits = [fields.get('axis_min'), fields.get('axis_max')]
    low, high = as_array(limits, (2,), f'{path}, axis_min and axis_max')
    if len(polygon) < 3:
        raise UserError(f'{path}: bounding_polygon needs three vertices or more')
    return Crop(polygon, _AXES.index(axis), low, high)
