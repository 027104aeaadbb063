"""Made-up downloads of each kind, in their real sizes. One frame is linked many times."""

import json
import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from PIL import Image

from pimae.io.camera import back_project, intrinsic_matrix, make_camera
from pimae.io.ply import encode_ply

FOCAL = 529.5
KITTI_CAMERA = np.array([[720.0, 0, 620, 0], [0, 720, 180, 0], [0, 0, 1, 0]])
_SUNRGBD_BOXES, _SCAN_POINTS, _SCAN_OBJECTS = 6, 150_000, 60


def make_set(kind: str, folder: Path) -> Path:
    """A small set in ``folder`` to train and test on: rooms, kitti, scannet or classes."""
    source, out = folder / 'source', folder / kind
    if kind == 'classes':
        for index in range(32):  # five of them to validate on
            _save(out / f'{index}/0.png', _noise(32, 32, index))
            _link(out / f'{index}/0.png', (out / f'{index}/{i}.png' for i in range(1, 20)))
    elif kind == 'rooms':
        from pimae.prepare.rooms import prepare_rooms

        prepare_rooms(out, 20, seed=0)
    elif kind == 'kitti':
        from pimae.prepare.kitti import prepare_kitti

        write_kitti(source, 8)
        prepare_kitti(source, out)
    else:
        from pimae.prepare.scannet import prepare_scannet

        write_scannet(source, 4)
        prepare_scannet(source, out)
    return out


def surface(count: int, seed: int = 0) -> np.ndarray:
    """(count, 3) on a rolling surface 5 m across: like a scan, it is mostly empty space."""
    x, y = np.random.default_rng(seed).random((2, count), np.float32) * 5 - 2.5
    return np.stack([x, y, np.sin(2 * x) * np.cos(2 * y)], axis=1)


def street(rng: np.random.Generator, cars: int = 5) -> dict[str, np.ndarray]:
    """Cars on level ground, as KITTI's evaluator takes them."""
    location = rng.uniform((-6, 1.6, 10), (6, 1.7, 40), (cars, 3))
    scale = KITTI_CAMERA[0, 0] / location[:, 2:]
    foot = location[:, :2] * scale + KITTI_CAMERA[:2, 2]
    return {
        'name': np.full(cars, 'Car'),
        'bbox': np.tile(foot, 2) + scale * (-1, -1.5, 1, 0),
        'location': location,
        'dimensions': rng.uniform((3.5, 1.4, 1.5), (4.5, 1.6, 1.8), (cars, 3)),
        **{key: rng.uniform(-3, 3, cars) for key in ('rotation_y', 'alpha')},
        **dict.fromkeys(('truncated', 'occluded'), np.zeros(cars)),
    }


def intrinsics(width: int, height: int) -> str:
    return f'{FOCAL},{FOCAL},{width / 2},{height / 2}'


def write_rgbd(root: Path, frames: int, size: tuple[int, int]) -> None:
    """``N-color.jpg`` and ``N-depth.png``, of ``size`` (width, height) and in millimetres."""
    for name, pixels in (('color.jpg', _noise(*size)), ('depth.png', _depth(*size))):
        _save(root / f'0-{name}', pixels)
        _link(root / f'0-{name}', (root / f'{index}-{name}' for index in range(1, frames)))


def write_sunrgbd_release(root: Path, frames: int) -> None:
    from scipy.io import savemat

    def structs(count: int, **fields: object) -> np.ndarray:
        return np.array([tuple(fields.values())] * count, [(name, object) for name in fields])

    folders = np.array([f'kv2/kinect2data/{index}' for index in range(frames)], object)
    parts = {'centroid': [0, 3, 0], 'coeffs': [1, 1, 1], 'orientation': [1, 0, 0]}
    boxes = structs(_SUNRGBD_BOXES, classname='bed', gtBb2D=[1, 1, 9, 9], **parts)
    camera = dict(K=_camera(730, 530), Rtilt=np.eye(3))
    table = structs(frames, **camera, rgbpath='', depthpath='', groundtruth3DBB=boxes)
    table['rgbpath'], table['depthpath'] = folders + '/image/0.jpg', folders + '/depth/0.png'
    _link(_save(root / 'color.jpg', _noise(730, 530)), root / table['rgbpath'])
    _link(_save(root / 'depth.png', _depth(730, 530) << 3), root / table['depthpath'])
    savemat(root / 'SUNRGBDMeta3DBB_v2.mat', {'SUNRGBDMeta': table})
    outlines = structs(frames, groundtruth2DBB=boxes)
    savemat(root / 'SUNRGBDMeta2DBB_v2.mat', {'SUNRGBDMeta2DBB': outlines})
    savemat(root / 'allsplit.mat', {'alltrain': folders[::2], 'alltest': folders[1::2]})


def write_sunrgbd_trainval(root: Path, frames: int) -> None:
    from scipy.io import savemat

    color, depth, camera = _noise(730, 530), _depth(730, 530) / 1000, _camera(730, 530)
    columns, rows = np.nonzero(depth.T)
    xyz = back_project(np.column_stack([columns, rows]), depth[rows, columns], make_camera(camera))
    cloud = np.hstack([xyz, color[rows, columns] / 255]).astype(np.float32)
    _save(root / 'image.jpg', color)
    savemat(root / 'depth.mat', {'instance': cloud}, do_compression=True)
    np.savetxt(root / 'calib.txt', [np.eye(3).ravel(), camera.T.ravel()])
    (root / 'label.txt').write_text('bed 1 1 9 9 0 3 0 1 1 1 1 0\n' * _SUNRGBD_BOXES)
    _as_numbered_frames(root, root, frames, '{}_data_idx.txt')


def write_kitti(root: Path, frames: int) -> None:
    _save(root / 'image_2.png', _noise(1242, 375))
    (root / 'calib.txt').write_text(f'P2: {_line(KITTI_CAMERA)}')
    cars = street(np.random.default_rng(0))
    cars['dimensions'] = cars['dimensions'][:, [1, 2, 0]]
    order = ('truncated', 'occluded', 'alpha', 'bbox', 'dimensions', 'location', 'rotation_y')
    rows = np.column_stack([cars[key] for key in order])
    (root / 'label_2.txt').write_text(''.join(f'Car {_line(row)}' for row in rows))
    _as_numbered_frames(root, root / 'training', frames, '{}.txt')


def write_scannet(root: Path, frames: int) -> None:
    """Scans of 150,000 points, each cut into 60 patches of which half are objects."""
    scenes, points = _scannet_lists(root, frames), surface(_SCAN_POINTS)
    segments = ((points[:, None] - points[:_SCAN_OBJECTS]) ** 2).sum(-1).argmin(1)
    groups = [
        {'objectId': index, 'segments': [index], 'label': ('floor', 'bed')[index % 2]}
        for index in range(_SCAN_OBJECTS)
    ]
    files = {
        '_vh_clean_2.ply': encode_ply(np.hstack([points, points % 1])),
        '_vh_clean_2.0.010000.segs.json': json.dumps({'segIndices': segments.tolist()}).encode(),
        '.aggregation.json': json.dumps({'segGroups': groups}).encode(),
        '.txt': f'axisAlignment = {_line(np.eye(4))}'.encode(),
    }
    for ending, content in files.items():
        (root / f'scan{ending}').write_bytes(content)
        _link(root / f'scan{ending}', (root / scene / f'{scene}{ending}' for scene in scenes))
    (root / 'scannetv2-labels.combined.tsv').write_text('raw_category\tnyu40id\nfloor\t2\nbed\t4\n')


def write_scannet2d(root: Path, frames: int) -> None:
    scenes, first = _scannet_lists(root, frames), root / 'first'
    beds = 4001 + np.arange(1296, dtype=np.uint16) // 162
    _save(first / 'color/0.jpg', _noise(1296, 968))
    _save(first / 'depth/0.png', _depth(640, 480))
    _save(first / 'instance/0.png', np.tile(beds, (968, 1)))
    (first / 'pose').mkdir()
    np.savetxt(first / 'pose/0.txt', [[1, 0, 0, 0], [0, 0, 1, 0], [0, -1, 0, 0], [0, 0, 0, 1]])
    np.savetxt(first / 'intrinsics_color.txt', _camera(1296, 968, 2 * FOCAL))
    np.savetxt(first / 'intrinsics_depth.txt', _camera(640, 480))
    for file in first.rglob('*.*'):
        _link(file, (root / scene / file.relative_to(first) for scene in scenes))


def write_tanks(root: Path, frames: int, points: int) -> None:
    """A scan that lies wholly in view of every 1920 x 1080 photograph, the dearest case."""
    photos = [root / f'Wall/{index:06d}.jpg' for index in range(frames)]
    _link(_save(photos[0], _noise(1920, 1080)), photos[1:])
    cloud = surface(points) + np.array([0, 0, 8], np.float32)
    (root / 'Wall/Wall.ply').write_bytes(encode_ply(np.hstack([cloud, cloud % 1])))
    np.savetxt(root / 'Wall/Wall_trans.txt', np.eye(4))
    poses = (f'{i} {i} 0\n1 0 0 {i / 10}\n0 1 0 0\n0 0 1 0\n0 0 0 1\n' for i in range(frames))
    (root / 'Wall/Wall_COLMAP_SfM.log').write_text(''.join(poses))


def _camera(width: int, height: int, focal: float = FOCAL) -> np.ndarray:
    return intrinsic_matrix(focal, focal, width / 2, height / 2)


def _noise(width: int, height: int, seed: int = 0) -> np.ndarray:
    """A colour image that does not decode more easily than a photograph."""
    return np.random.default_rng(seed).normal(128, 10, (height, width, 3)).astype(np.uint8)


def _depth(width: int, height: int) -> np.ndarray:
    """A floor and a wall in millimetres, with a sensor's noise."""
    below_horizon = (np.arange(height)[:, None] - height / 2) / FOCAL
    noise = np.random.default_rng(0).normal(0, 5, (height, width))
    return (1000 / np.maximum(below_horizon, 0.25) + noise).astype(np.uint16)


def _line(values: np.ndarray) -> str:
    return ' '.join(f'{value:g}' for value in values.ravel()) + '\n'


def _save(path: Path, pixels: np.ndarray) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, quality=90)
    return path


def _link(original: Path, paths: Iterable[Path]) -> None:
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        os.link(original, path)


def _write_lists(root: Path, pattern: str, names: list[str]) -> None:
    root.mkdir(parents=True, exist_ok=True)
    for start, split in enumerate(('train', 'val')):
        (root / pattern.format(split)).write_text('\n'.join(names[start::2]))


def _as_numbered_frames(root: Path, folder: Path, frames: int, lists: str) -> None:
    """Turn each file ``root/name.x`` into ``folder/name/000000.x`` and onwards."""
    numbers = [f'{index:06d}' for index in range(frames)]
    for file in list(root.iterdir()):
        _link(file, (folder / file.stem / f'{number}{file.suffix}' for number in numbers))
    _write_lists(root, lists, numbers)


def _scannet_lists(root: Path, count: int) -> list[str]:
    scenes = [f'scene{index:04d}_00' for index in range(count)]
    _write_lists(root, 'scannetv2_{}.txt', scenes)
    return scenes
