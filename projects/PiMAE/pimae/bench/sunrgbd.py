"""``pimae prepare sunrgbd`` as a user runs it, on a generated 730 x 530 frame in both layouts."""

import os
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image
from scipy.io import savemat

from pimae.bench.measure import Row
from pimae.bench.prepare import time_command
from pimae.io.camera import back_project, intrinsic_matrix, make_camera
from pimae.prepare.rooms import frame_generator
from pimae.prepare.rooms.scene import draw_scene, photograph

_K = intrinsic_matrix(529.5, 529.5, 365, 265)
_BOXES = 6


def run() -> Iterator[Row]:
    yield from time_layouts(500)


def time_layouts(frames: int) -> Iterator[Row]:
    """A row for each layout. Needs 1.4 MB of temporary disk a frame."""
    rng = frame_generator(0, 0)
    while (scene := draw_scene(rng)).view.size != (530, 730):
        pass
    color, depth, _ = photograph(scene, rng)
    for layout, write in (('release', _write_release), ('sunrgbd_trainval', _write_trainval)):
        with TemporaryDirectory() as folder:
            Image.fromarray(color).save(Path(folder, 'color.jpg'), quality=95)
            write(Path(folder), color, depth, frames)
            row = time_command('sunrgbd', frames, folder)
        yield row._replace(name=f'{row.name} ({layout})')


def _link(original: Path, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    os.link(original, path)


def _structs(count: int, **fields: object) -> np.ndarray:
    return np.array([tuple(fields.values())] * count, [(name, object) for name in fields])


def _write_release(root: Path, color: np.ndarray, depth: np.ndarray, frames: int) -> None:
    Image.fromarray((depth * 1000).astype(np.uint16) << 3).save(root / 'depth.png')
    folders = np.array([f'kv2/kinect2data/{index}' for index in range(frames)], object)
    for folder in folders:
        _link(root / 'color.jpg', root / folder / 'image/0.jpg')
        _link(root / 'depth.png', root / folder / 'depth/0.png')
    parts = {'centroid': [0, 3, 0], 'coeffs': [1, 1, 1], 'orientation': [1, 0, 0]}
    boxes = _structs(_BOXES, classname='bed', gtBb2D=[1, 1, 9, 9], **parts)
    table = _structs(frames, K=_K, Rtilt=np.eye(3), rgbpath='', depthpath='', groundtruth3DBB=boxes)
    table['rgbpath'], table['depthpath'] = folders + '/image/0.jpg', folders + '/depth/0.png'
    savemat(root / 'SUNRGBDMeta3DBB_v2.mat', {'SUNRGBDMeta': table})
    outlines = _structs(frames, groundtruth2DBB=boxes)
    savemat(root / 'SUNRGBDMeta2DBB_v2.mat', {'SUNRGBDMeta2DBB': outlines})
    savemat(root / 'allsplit.mat', {'alltrain': folders[::2], 'alltest': folders[1::2]})


def _write_trainval(root: Path, color: np.ndarray, depth: np.ndarray, frames: int) -> None:
    columns, rows = np.nonzero(depth.T)
    xyz = back_project(np.column_stack([columns, rows]), depth[rows, columns], make_camera(_K))
    cloud = np.hstack([xyz, color[rows, columns] / 255]).astype(np.float32)
    savemat(root / 'cloud.mat', {'instance': cloud}, do_compression=True)
    np.savetxt(root / 'calib.txt', [np.eye(3).ravel(), _K.T.ravel()])
    (root / 'label.txt').write_text('bed 1 1 9 9 0 3 0 1 1 1 1 0\n' * _BOXES)
    files = {'image': 'color.jpg', 'depth': 'cloud.mat', 'calib': 'calib.txt', 'label': 'label.txt'}
    for index in range(frames):
        for folder, name in files.items():
            _link(root / name, root / folder / f'{index:06d}{Path(name).suffix}')
    for start, split in enumerate(('train', 'val')):
        np.savetxt(root / f'{split}_data_idx.txt', np.arange(start, frames, 2), '%d')
