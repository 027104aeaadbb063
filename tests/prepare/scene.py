"""A floor, a wall and one crate, rendered without any of the package's geometry."""

import json
import pickle

import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation

from pimae.cli import main

FLOOR, WALL = -1.4, 5.0
CRATE = np.array([0.3, 3.0, FLOOR + 0.4, 2.0, 0.5, 0.8, np.radians(30)])
HEADER = 'frame,class,x,y,z,length,width,height,yaw'


def pose(pitch=25, roll=0):
    """Optical frame to room (x right, y forward, z up) for a camera that looks down by `pitch`."""
    return Rotation.from_euler('XZ', [-90 - pitch, roll], degrees=True).as_matrix()


def pinhole(size=(160, 120)):
    return dict(fx=0.8 * max(size), fy=0.8 * max(size), cx=size[0] / 2 - 0.5, cy=size[1] / 2 - 0.5)


def render(size=(160, 120), pitch=25, roll=0, **camera):
    """Depth in metres, and colours that encode each pixel's place in the room."""
    k = pinhole(size) | camera
    u, v = np.meshgrid(np.arange(size[0]), np.arange(size[1]))
    rays = np.dstack([(u - k['cx']) / k['fx'], (v - k['cy']) / k['fy'], np.ones(u.shape)])
    rays = rays @ pose(pitch, roll).T + 1e-12
    planes = np.stack([FLOOR / rays[..., 2], WALL / rays[..., 1]])
    turn = Rotation.from_euler('z', CRATE[6]).as_matrix()
    slabs = np.stack([(CRATE[:3] @ turn + s * CRATE[3:6]) / (rays @ turn) for s in (-0.5, 0.5)])
    enter, leave = slabs.min(0).max(-1), slabs.max(0).min(-1)
    hits = np.concatenate([planes, [np.where(enter < leave, enter, -1)]])
    depth = np.where(hits > 0, hits, 60).min(0)
    return depth, np.rint(color_at(rays * depth[..., None]) * 255).astype(np.uint8)


def color_at(points):
    return ((points + [4, 0, 3]) / [8, 6, 6]).clip(0, 1)


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)


def save_depth(path, metres, unit=0.001):
    save(path, np.rint(metres / unit).astype(np.uint16))


def record(folder, frames=2, color='color/{:04}.png', depth='depth/{:04}.png', **view):
    """Write a recording with a RealSense-style camera file."""
    metres, pixels = render(**view)
    folder.mkdir(parents=True, exist_ok=True)
    for index in range(frames):
        save(folder / color.format(index), pixels)
        save_depth(folder / depth.format(index), metres)
    camera = pinhole(view.get('size', (160, 120))) | {'depth_scale': 0.001}
    (folder / 'camera.json').write_text(json.dumps(camera))
    return folder


def crate_corners():
    """In labelCloud's order."""
    square = [(-1, -1), (-1, 1), (1, 1), (1, -1)]
    signs = np.array([(*corner, z) for z in (-1, 1) for corner in square])
    return Rotation.from_euler('z', CRATE[6]).apply(signs * CRATE[3:6] / 2) + CRATE[:3]


def prepare(source, out, *options):
    return main(['prepare', 'rgbd', str(source), str(out), *map(str, options)])


def items(out, splits=('train', 'val')):
    infos = [pickle.loads((out / f'sunrgbd_infos_{split}.pkl').read_bytes()) for split in splits]
    found = [item for info in infos for item in info['data_list']]
    return {item['lidar_points']['lidar_path'].removesuffix('.bin'): item for item in found}


def cloud(out, name='0000'):
    return np.fromfile(out / 'points' / f'{name}.bin', np.float32).reshape(-1, 6)


def placement_error(out, name='0000'):
    """How far, in metres, the points lie from where their colours say that they belong."""
    points = cloud(out, name)
    return np.percentile(np.abs(color_at(points[:, :3]) - points[:, 3:]) * [8, 6, 6], 99)


def reproject(out, name='0000'):
    """The 0-based pixels of the stored points, and the stored image's colours there."""
    view = items(out)[name]['images']['CAM0']
    seen = cloud(out, name)[:, :3] @ np.array(view['depth2img']).T
    pixels = seen[:, :2] / seen[:, 2:] - 1
    image = np.asarray(Image.open(out / 'sunrgbd_trainval/image' / view['img_path']))
    columns, rows = np.rint(pixels).astype(int).T
    return pixels, image[rows, columns] / 255


def snapshot(folder):
    files = (path for path in folder.rglob('*') if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def visible(folder):
    return {name: content for name, content in snapshot(folder).items() if name[0] != '.'}
