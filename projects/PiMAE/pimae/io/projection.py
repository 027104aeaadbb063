"""Files that hold a whole (3, 4) camera, from a cloud's points to pixels."""

from pathlib import Path

import numpy as np

from pimae.errors import UserError
from pimae.io import kitti
from pimae.io.arrays import as_array
from pimae.io.text import read_rows, read_text


def read_camera(path: Path) -> np.ndarray:
    """Three rows of four numbers, one row of twelve, or the ``P2`` of a KITTI calibration."""
    if 'P2:' in read_text(path):
        return kitti.read_calibration(path)['P2'][:3]
    rows = read_rows(path)
    if [len(row) for row in rows] not in ([4, 4, 4], [12]):
        raise UserError(f'{path}: expected a 3x4 camera matrix, or a KITTI calibration')
    return as_array(np.reshape(rows, (3, 4)), (3, 4), path)
