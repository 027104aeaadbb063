"""``pimae prepare kitti``: mmdet3d's KITTI set for camera detectors, which need no LiDAR."""

from functools import partial
from pathlib import Path

import numpy as np
from mmdet3d.datasets.convert_utils import get_kitti_style_2d_boxes

from pimae.errors import UserError
from pimae.io import kitti
from pimae.io.images import encode_color, read_color
from pimae.io.infos import encode_infos
from pimae.io.intrinsics import Intrinsics
from pimae.prepare.catalogue import Catalogue, keep_listed, read_splits
from pimae.prepare.writer import Output, Task, write_set

_ADVICE = "KITTI's download has no split: give --metadata a folder with train.txt and val.txt"
# mmdet3d passes boxes through a LiDAR's frame (x forward, y left, z up) even when there is none.
_NOMINAL_LIDAR = np.array([[0, -1, 0, 0], [0, 0, -1, 0], [1, 0, 0, 0], [0, 0, 0, 1.0]])
# Least height in pixels, most occlusion and most truncation of easy, moderate and hard objects.
_DIFFICULTIES = ((40, 0, 0.15), (25, 1, 0.3), (25, 2, 0.5))


def prepare_kitti(source: Path, out: Path, metadata: Path | None = None) -> None:
    """Convert whichever frames are below ``source``; ``metadata`` may hold the split lists."""
    catalogue = Catalogue(source, metadata)
    found = catalogue.match(r'(training|testing)/image_2/(\d{6})\.png')
    if not found:
        raise UserError(f'{source}: has no training/image_2/NNNNNN.png')
    lists = {split: catalogue.need(f'{split}.txt', _ADVICE) for split in ('train', 'val')}
    training = {match[2] for match in found if match[1] == 'training'}
    splits = keep_listed(read_splits(lists, r'\d+'), training, 'frames')
    frames = [('training', number, split) for number, split in splits.items()]
    frames += [('testing', match[2], 'test') for match in found if match[1] == 'testing']
    tasks = []
    for folder, number, split in frames:
        files = [f'{folder}/image_2/{number}.png', f'{folder}/calib/{number}.txt']
        files += [] if split == 'test' else [f'{folder}/label_2/{number}.txt']
        make = partial(_convert, catalogue, number, files)
        tasks.append(Task(f'{folder}/{number}', split, make, catalogue.existing(*files)))
    recipe = {'kind': 'kitti'}
    metainfo = {'dataset': 'kitti', 'categories': kitti.CATEGORIES, 'recipe': recipe}

    def index(items: dict[str, list]) -> dict[str, bytes]:
        items = {'train': [], 'val': [], **items}
        items['trainval'] = items['train'] + items['val']
        return {f'kitti_infos_{s}.pkl': encode_infos(metainfo, group) for s, group in items.items()}

    write_set(out, tasks, index, recipe=recipe, source=source)


def _convert(catalogue: Catalogue, number: str, files: list[str]) -> Output:
    path, calib_file, *label_file = map(catalogue.need, files)
    image, calib = encode_color(read_color(path), path), kitti.read_calibration(calib_file)
    Intrinsics(calib['P2'][:3, :3], f'{calib_file}, P2').check_image(
        image.width, image.height, path
    )
    calib = {'R0_rect': np.eye(4), 'Tr_velo_to_cam': _NOMINAL_LIDAR, **calib}
    lidar2cam = calib['R0_rect'] @ calib['Tr_velo_to_cam']
    images = {
        f'CAM{name[1]}': {'cam2img': matrix.tolist(), 'lidar2img': (matrix @ lidar2cam).tolist()}
        for name, matrix in sorted(calib.items())
        if name[0] == 'P'
    }
    size = {'height': image.height, 'width': image.width}
    images['CAM2'] |= {'img_path': f'{number}.png', 'lidar2cam': lidar2cam.tolist(), **size}
    item = {
        'sample_idx': int(number),
        'images': {**images, 'R0_rect': calib['R0_rect'].tolist()},
        'lidar_points': {
            'num_pts_feats': 4,
            'lidar_path': f'{number}.bin',
            **{name: matrix.tolist() for name, matrix in calib.items() if name.startswith('Tr_')},
        },
    }
    if label_file:
        labels = kitti.read_labels(label_file[0])
        item['instances'] = _instances(labels, calib['P2'])
        frame = {'calib': calib, 'image': {'image_idx': number, 'image_shape': [*size.values()]}}
        projected = get_kitti_style_2d_boxes(frame, annos=labels)
        item['cam_instances'] = {
            'CAM2': [{**one, 'bbox': list(map(float, one['bbox']))} for one in projected]
        }
    return Output(item, {files[0]: image.content})


def _instances(labels: dict[str, np.ndarray], camera: np.ndarray) -> list[dict]:
    instances = []
    for index, name in enumerate(labels['name']):
        one = {key: column[index].tolist() for key, column in labels.items()}
        x, bottom, z = one['location']
        u, v, depth = (camera[:3] @ (x, bottom - one['dimensions'][1] / 2, z, 1)).tolist()
        height = one['bbox'][3] - one['bbox'][1]
        passed = [
            level
            for level, (least, occluded, truncated) in enumerate(_DIFFICULTIES)
            if height > least and one['occluded'] <= occluded and one['truncated'] <= truncated
        ]
        instances.append(
            {
                'bbox_label': kitti.CATEGORIES[name],
                'bbox_label_3d': kitti.CATEGORIES[name],
                'bbox_3d': [*one['location'], *one['dimensions'], one['rotation_y']],
                'center_2d': [u / depth, v / depth] if depth else [u, v],
                'depth': depth,
                'difficulty': min(passed, default=-1),
                'index': -1 if name == 'DontCare' else index,
                'group_id': index,
                **{key: one[key] for key in ('bbox', 'truncated', 'occluded', 'alpha', 'score')},
            }
        )
    return instances
