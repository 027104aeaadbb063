"""The frames of any prepared set, in one form: files, a camera, and boxes in the cloud frame."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pimae.errors import UserError
from pimae.io.arrays import as_array
from pimae.io.camera import OPTICAL_TO_CLOUD, camera_from_depth2img
from pimae.io.infos import read_infos

# The kinds of fault, as the table names them.
FILES = 'unreadable files'
POINTS = 'bad points'
UNIT = 'wrong depth unit'
CAMERA = 'wrong camera'
UP = 'wrong up axis'
BOXES = 'bad boxes'
LEAK = 'shared by train and validation'
KINDS = (FILES, POINTS, UNIT, CAMERA, UP, BOXES, LEAK)


class Fault(NamedTuple):
    """One of ``KINDS``, and a message that starts with the file."""

    kind: str
    message: str


@dataclass(frozen=True)
class Sample:
    """What an info file says of one frame.

    Attributes:
        info: That file.
        item: The frame's own entry there.
        points: Its cloud; none for KITTI.
        image: Its image; none for ScanNet's scans.
        size: The height and width stated for the image.
        camera: (3, 4), if it has an image.
        boxes: (T, 7), unchecked.
        names: Their classes; ``None`` for a label that the set does not define.
        outlines: KITTI's (T, 4) 2D boxes, NaN where the object is cut off.
        alignment: ScanNet's (4, 4) motion from its points to its boxes.
    """

    info: Path
    item: dict
    points: Path | None
    image: Path | None
    size: tuple[int, int] | None
    camera: np.ndarray | None
    boxes: np.ndarray
    names: list[str | None]
    outlines: np.ndarray | None = None
    alignment: np.ndarray | None = None

    @property
    def split(self) -> str:
        return self.info.stem.rpartition('_infos')[2][1:] or 'unsplit'

    @property
    def where(self) -> str:
        return f'{self.info}, frame {(self.points or self.image or self.info).name}'


def list_samples(root: Path) -> tuple[list[Sample], list[Fault]]:
    """Every frame of the info files in a folder, and a fault for whatever cannot be read."""
    if not root.is_dir():
        raise UserError(f'{root}: not a folder')
    names = re.compile(r'[^.].*_infos(_train|_val|_test)?\.pkl')
    files = [path for path in sorted(root.iterdir()) if names.fullmatch(path.name)]
    if not files:
        raise UserError(f'{root}: has no *_infos_train.pkl. `pimae prepare` makes a data set')
    samples, faults = [], []
    for path in files:
        try:
            infos = read_infos(path)
        except (UserError, OSError) as error:
            faults.append(Fault(FILES, str(error)))
            continue
        for number, item in enumerate(infos['data_list'], 1):
            try:
                samples.append(_sample(path, item, infos['metainfo'].get('categories')))
            except (UserError, LookupError, TypeError, ValueError, AttributeError) as error:
                cause = f'it has no {error}' if isinstance(error, KeyError) else error
                faults.append(Fault(FILES, f'{path}, item {number}: {cause}'))
    if not samples and not faults:
        raise UserError(f'{root}: its info files list no frames')
    return samples, faults


def _locate(root: Path, folder: str, name: str) -> Path:
    # mmdet3d's demo data keeps its files beside the info file.
    return root / folder / name if (root / folder).is_dir() else root / name


def _sample(info: Path, item: Any, categories: dict[str, int] | None) -> Sample:
    root, images = info.parent, item.get('images', {})
    objects = [one for one in item.get('instances', []) if one['bbox_label_3d'] != -1]
    classes = {label: str(name) for name, label in (categories or {}).items()}
    labels = [one['bbox_label_3d'] for one in objects]
    names = [classes.get(label) if categories else f'class {label}' for label in labels]
    rows = [[*one['bbox_3d'], 0][:7] for one in objects]  # ScanNet's have no yaw
    boxes = np.array(rows, float).reshape(len(rows), 7)

    if 'CAM2' in images:
        view = images['CAM2']
        folder = 'testing' if info.stem.endswith('_test') else 'training'
        projection = as_array(view['cam2img'], (-1, 4), 'cam2img')[:3]
        camera = np.column_stack([projection[:, :3] @ OPTICAL_TO_CLOUD.T, projection[:, 3]])
        x, bottom, z, length, height, width, angle = boxes.T
        boxes = np.column_stack([x, z, height / 2 - bottom, length, width, height, -angle])
        outlines = [[np.nan] * 4 if one.get('truncated') else one['bbox'] for one in objects]
        image = _locate(root, f'{folder}/image_2', view['img_path'])
        size = int(view['height']), int(view['width'])
        outline_array = np.array(outlines, float).reshape(len(rows), 4)
        return Sample(info, item, None, image, size, camera, boxes, names, outline_array)

    points = _locate(root, 'points', item['lidar_points']['lidar_path'])
    if 'CAM0' not in images:
        alignment = as_array(item.get('axis_align_matrix', np.eye(4)), (4, 4), 'axis_align_matrix')
        return Sample(info, item, points, None, None, None, boxes, names, alignment=alignment)
    view = images['CAM0']
    camera = camera_from_depth2img(as_array(view['depth2img'], (3, 3), 'depth2img'))
    image = _locate(root, 'sunrgbd_trainval/image', view['img_path'])
    size = int(view['height']), int(view['width'])
    return Sample(info, item, points, image, size, camera, boxes, names)
