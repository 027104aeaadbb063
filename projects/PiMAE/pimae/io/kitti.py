"""KITTI's calibration and label files. Its camera frame has x right, y down and z forward."""

from pathlib import Path

import numpy as np

from pimae.errors import UserError
from pimae.io.arrays import as_array
from pimae.io.objects import read_objects
from pimae.io.text import parse_numbers, read_text

# mmdet3d's labels.
_CLASSES = ('Pedestrian', 'Cyclist', 'Car', 'Van', 'Truck', 'Person_sitting', 'Tram', 'Misc')
CATEGORIES = {name: label for label, name in enumerate(_CLASSES)} | {'DontCare': -1}
_NAMES = {name.casefold(): name for name in CATEGORIES}
_COLUMNS = dict.fromkeys(('P0', 'P1', 'P2', 'P3', 'Tr_velo_to_cam', 'Tr_imu_to_velo'), 4)
_COLUMNS['R0_rect'] = 3


def read_calibration(path: Path) -> dict[str, np.ndarray]:
    """The matrices of a calibration file by name, each extended to (4, 4). Only P2 is needed."""
    matrices = {}
    for line in read_text(path).split('\n'):
        name, _, numbers = (part.strip() for part in line.partition(':'))
        if name in _COLUMNS:
            where, columns = f'{path}, {name}', _COLUMNS[name]
            matrices[name] = np.eye(4)
            values = as_array(parse_numbers(numbers, where), (3 * columns,), where)
            matrices[name][:3, :columns] = values.reshape(3, columns)
    if 'P2' not in matrices:
        raise UserError(f'{path}: has no line "P2: ...", the camera of image_2')
    return matrices


def read_labels(path: Path) -> dict[str, np.ndarray]:
    """The columns of a label file, as mmdet3d names them: dimensions are length, height, width."""
    names, rows = [], []
    for where, name, row in read_objects(path, (14, 15)):
        if name.casefold() not in _NAMES:
            raise UserError(f'{where}: {name[:40]!r} is none of {", ".join(CATEGORIES)}')
        names.append(_NAMES[name.casefold()])
        rows.append([*row, 0][:15])  # Only detections have a score.
    table = np.reshape(rows, (-1, 15))
    return {
        'name': np.array(names),
        'truncated': table[:, 0],
        'occluded': table[:, 1].astype(int),
        'alpha': table[:, 2],
        'bbox': table[:, 3:7],
        'dimensions': table[:, [9, 7, 8]],
        'location': table[:, 10:13],
        'rotation_y': table[:, 13],
        'score': table[:, 14],
    }
