"""``pimae prepare scannet2d``: ``scannet_frames_25k`` as an indoor set with COCO labels.

The labels follow Pri3D's protocol; PiMAE published none of its own.
"""

import json
from functools import partial
from pathlib import Path

import numpy as np
from scipy.ndimage import find_objects

from pimae.errors import UserError
from pimae.io.camera import make_camera
from pimae.io.images import encode_color, read_color, read_depth
from pimae.io.intrinsics import read_calibration
from pimae.io.poses import read_pose
from pimae.io.scannet import NYU40_IDS, read_instance_image
from pimae.prepare.catalogue import Catalogue
from pimae.prepare.indoor import Frame, sample_cloud, write_indoor_set
from pimae.prepare.levelling import IMAGE_UP, find_up, level_rotation
from pimae.prepare.rgbd.capture import resample
from pimae.prepare.scannet import CLASSES as CLASSES_3D
from pimae.prepare.scannet import SCENE, scene_splits
from pimae.prepare.writer import Task

_RENAMED = {'showercurtrain': 'shower curtain', 'garbagebin': 'otherfurniture'}
CLASSES = [_RENAMED.get(name, name) for name in CLASSES_3D]
MIN_PIXELS = 1000


def prepare_scannet2d(source: Path, out: Path, metadata: Path | None = None) -> None:
    """Convert the ``sceneXXXX_YY`` folders below ``source``; ``metadata`` may hold the splits."""
    catalogue = Catalogue(source, metadata)
    found = catalogue.match(rf'({SCENE})/(?:color|depth|instance)/(\d+)\.(?:jpg|png)')
    frames = sorted({(match[1], match[2]) for match in found})
    if not frames:
        raise UserError(f'{source}: has no sceneXXXX_YY/color/NNNNNN.jpg')
    splits = scene_splits(catalogue, {scene for scene, _ in frames})
    tasks = []
    for scene, number in frames:
        if scene in splits:
            name = f'{scene}/color/{number}'
            files = [
                f'{name}.jpg',
                *(f'{scene}/{folder}/{number}.png' for folder in ('depth', 'instance')),
                *(f'{scene}/intrinsics_{camera}.txt' for camera in ('color', 'depth')),
                f'{scene}/pose/{number}.txt',
            ]
            make = partial(_convert, catalogue, name, files)
            tasks.append(Task(name, splits[scene], make, catalogue.existing(*files)))
    write_indoor_set(
        out,
        tasks,
        CLASSES,
        recipe={'kind': 'scannet2d'},
        source=source,
        report=_print_counts,
        more_indices=_coco_files,
    )


def _convert(catalogue: Catalogue, name: str, files: list[str]) -> Frame:
    image, depth_image, instances, *cameras = map(catalogue.need, files[:-1])
    color, depth = read_color(image), read_depth(depth_image, 0.001)
    of_color, of_depth = (read_calibration(path).color for path in cameras)
    of_color.check_image(color.shape[1], color.shape[0], image)
    of_depth.check_image(depth.shape[1], depth.shape[0], depth_image)
    colors, depth = resample(color, depth, of_color.matrix @ np.linalg.inv(of_depth.matrix))
    points = sample_cloud(depth, colors, make_camera(of_depth.matrix, np.eye(3)), name)

    # ScanNet's world has z up. Lost tracking costs a frame only its pose: the floor stands in.
    levelling: str | None
    pose_file = catalogue.find(files[-1])
    if pose_file and (pose := read_pose(pose_file)) is not None:
        up, levelling = pose[2, :3] / np.linalg.norm(pose[2, :3]), 'pose'
    else:
        floor = find_up(points[:, :3])
        up, levelling = (IMAGE_UP, None) if floor is None else (floor, 'floor')
    rotation = level_rotation(up)
    points[:, :3] = np.einsum('ij,jn->in', rotation, points[:, :3].T.copy()).T
    notes = {'levelling': levelling, **_outlines(instances, color.shape[:2])}
    camera = make_camera(of_color.matrix, rotation)
    return Frame(encode_color(color, image), points, camera, notes=notes)


def _outlines(path: Path, size: tuple[int, ...]) -> dict:
    """COCO annotations in the pixels of a colour image of that size, and a count of small ones."""
    values = read_instance_image(path)
    y_scale, x_scale = np.divide(size, values.shape).tolist()
    annotations, too_small = [], 0
    for value, spans in enumerate(find_objects(values), 1):
        if spans and value // 1000 in NYU40_IDS:
            v, u = spans
            if (pixels := np.count_nonzero(values[spans] == value)) < MIN_PIXELS:
                too_small += 1
                continue
            box = np.array([u.start, v.start, u.stop - u.start, v.stop - v.start])
            annotation = {
                'category_id': NYU40_IDS.index(value // 1000) + 1,
                'bbox': (box * (x_scale, y_scale, x_scale, y_scale)).tolist(),
                'area': pixels * x_scale * y_scale,
                'iscrowd': 0,
            }
            annotations.append(annotation)
    return {'annotations_2d': annotations, 'too_small': too_small}


def _coco_files(items: dict[str, list]) -> dict[str, bytes]:
    files = {}
    for split in ('train', 'val'):
        images: list[dict] = []
        annotations: list[dict] = []
        for item in items.get(split, []):
            if item['annotations_2d']:
                image = item['images']['CAM0']
                size = {'height': image['height'], 'width': image['width']}
                images.append({'id': len(images) + 1, 'file_name': image['img_path'], **size})
            for one in item['annotations_2d']:
                annotations.append({'id': len(annotations) + 1, 'image_id': len(images), **one})
        document = {
            'info': {'description': "ScanNet frames, labelled by Pri3D's protocol"},
            'categories': [{'id': id, 'name': name} for id, name in enumerate(CLASSES, 1)],
            'images': images,
            'annotations': annotations,
        }
        files[f'scannet_{split}.coco.json'] = json.dumps(document).encode()
    return files


def _print_counts(items: list[dict]) -> None:
    counts = [len(item['annotations_2d']) for item in items]
    too_small = sum(item['too_small'] for item in items)
    print(f'{sum(counts)} boxes kept; dropped {too_small} of under {MIN_PIXELS} pixels')
    print(f'{counts.count(0)} frames have no box, and serve pre-training only')
    for levelling, words in (('floor', 'levelled from the floor'), (None, 'not levelled')):
        if names := [i['images']['CAM0']['img_path'] for i in items if i['levelling'] == levelling]:
            print(f'{len(names)} frames have no pose and are {words}, such as {names[0]}')
