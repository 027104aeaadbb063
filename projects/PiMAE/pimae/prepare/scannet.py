"""``pimae prepare scannet``: mmdet3d's ScanNet set, from raw scans or exported arrays."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pimae.errors import UserError
from pimae.io import scannet
from pimae.io.arrays import read_npy
from pimae.io.infos import encode_infos
from pimae.io.meshes import read_vertices
from pimae.prepare.catalogue import Catalogue, keep_listed, read_splits
from pimae.prepare.writer import Output, Task, write_set

# As mmdet3d spells them, for its data set class matches them by name.
CLASSES = [
    'cabinet',
    'bed',
    'chair',
    'sofa',
    'table',
    'door',
    'window',
    'bookshelf',
    'picture',
    'counter',
    'desk',
    'curtain',
    'refrigerator',
    'showercurtrain',
    'toilet',
    'sink',
    'bathtub',
    'garbagebin',
]
SCENE = r'scene\d{4}_\d\d'
_RAW = ('_vh_clean_2.ply', '_vh_clean_2.0.010000.segs.json', '.aggregation.json', '.txt')
_ARRAYS = ('_vert.npy', '_sem_label.npy', '_ins_label.npy')
_BOXES = ('_bbox.npy', '_aligned_bbox.npy', '_axis_align_matrix.npy')
_ADVICE = 'Give --metadata a folder with it, such as data/scannet/meta_data of mmdetection3d'


class _Scan(NamedTuple):
    points: np.ndarray  # (N, 6), with colours from 0 to 255
    semantic: np.ndarray  # (N,) NYU40 ids
    instances: np.ndarray  # (N,) 0 where there is no object
    alignment: np.ndarray  # (4, 4) from the points to the boxes
    boxes: np.ndarray  # (T, 7) centre, size and NYU40 id


def scene_splits(catalogue: Catalogue, present: set[str]) -> dict[str, str]:
    """The official split of each scene that is present."""
    lists = {split: catalogue.need(f'scannetv2_{split}.txt', _ADVICE) for split in ('train', 'val')}
    return keep_listed(read_splits(lists, SCENE), present, 'scenes')


def prepare_scannet(source: Path, out: Path, metadata: Path | None = None) -> None:
    """Convert the scans below ``source``: the raw ones if there are any, or else the arrays.

    Args:
        source: Holds ``sceneXXXX_YY`` files as ScanNet, VoteNet or mmdet3d write them.
        out: The set's folder.
        metadata: Holds the split lists and the label table, if ``source`` does not.
    """
    catalogue = Catalogue(source, metadata)
    raw = bool(catalogue.match(SCENE + r'_vh_clean_2\.ply'))
    endings = _RAW if raw else _ARRAYS + _BOXES
    scenes = {found[1] for found in catalogue.match(f'({SCENE})(?:{"|".join(endings)})')}
    if not raw and not scenes:
        raise UserError(f'{source}: has no sceneXXXX_YY{_RAW[0]} or sceneXXXX_YY{_ARRAYS[0]}')
    read: Callable[[str], _Scan] = partial(_read_arrays, catalogue)
    shared = []
    if raw:
        shared = [catalogue.need('scannetv2-labels.combined.tsv', _ADVICE)]
        read = partial(_read_raw, catalogue, scannet.read_label_table(shared[0]))
    tasks = [
        Task(
            scene,
            split,
            partial(_convert, read, scene),
            shared + catalogue.existing(*(scene + ending for ending in endings)),
        )
        for scene, split in scene_splits(catalogue, scenes).items()
    ]
    recipe = {'kind': 'scannet', 'layout': 'raw' if raw else 'arrays'}
    categories = {name: label for label, name in enumerate(CLASSES)}
    metainfo = {'dataset': 'scannet', 'categories': categories, 'recipe': recipe}

    def index(items: dict[str, list]) -> dict[str, bytes]:
        return {
            f'scannet_infos_{split}.pkl': encode_infos(metainfo, items.get(split, []))
            for split in ('train', 'val')
        }

    write_set(out, tasks, index, recipe=recipe, source=source)


def _read_raw(catalogue: Catalogue, nyu40_ids: dict[str, int], scene: str) -> _Scan:
    mesh, segmentation, aggregation, text = (catalogue.need(scene + ending) for ending in _RAW)
    points, alignment = read_vertices(mesh), scannet.read_alignment(text)
    ids, segment_of = np.unique(
        scannet.read_segments(segmentation, len(points)), return_inverse=True
    )
    position = {segment: index for index, segment in enumerate(ids.tolist())}
    objects = []
    for number, category, segments in scannet.read_aggregation(aggregation):
        if category not in nyu40_ids:
            raise UserError(f'{aggregation}: the label table has no category {category!r}')
        if not position.keys() >= set(segments):
            raise UserError(f'{aggregation}: names segments that {segmentation.name} lacks')
        objects.append((number, category, [position[segment] for segment in segments]))

    # Where objects share a segment, the benchmark's export lets the last object own it, and the
    # category that appears last name it. An object's class is that of its first segment.
    semantic, instances = np.zeros((2, len(ids)), np.int64)
    categories = [category for _, category, _ in objects]
    for _, category, segments in sorted(objects, key=lambda one: categories.index(one[1])):
        semantic[segments] = nyu40_ids[category]
    for number, _, segments in objects:
        instances[segments] = number

    instances = instances[segment_of]
    aligned = points[:, :3] @ alignment[:3, :3].T + alignment[:3, 3]
    boxes = []
    for number, _, segments in sorted(objects):
        if len(own := aligned.compress(instances == number, 0)):
            low, high = own.min(0), own.max(0)
            boxes.append((*(low + high) / 2, *high - low, semantic[segments[0]]))
    return _Scan(points, semantic[segment_of], instances, alignment, np.reshape(boxes, (-1, 7)))


def _read_arrays(catalogue: Catalogue, scene: str) -> _Scan:
    def read(ending: str, *shape: int) -> np.ndarray:
        return read_npy(catalogue.need(scene + ending), shape)

    points = read('_vert.npy', -1, 6)
    masks = read('_sem_label.npy', len(points)), read('_ins_label.npy', len(points))
    # VoteNet aligns the points as it exports them; mmdet3d stores the matrix.
    if catalogue.find(f'{scene}_aligned_bbox.npy'):
        alignment, boxes = read('_axis_align_matrix.npy', 4, 4), read('_aligned_bbox.npy', -1, 7)
    else:
        alignment, boxes = np.eye(4), read('_bbox.npy', -1, 7)
    return _Scan(points, *masks, alignment, boxes)


def _convert(read: Callable[[str], _Scan], scene: str) -> Output:
    scan = read(scene)
    if not len(scan.points):
        raise UserError('it has no points')
    name = f'{scene}.bin'
    item = {
        'lidar_points': {'num_pts_feats': 6, 'lidar_path': name},
        'pts_semantic_mask_path': name,
        'pts_instance_mask_path': name,
        'axis_align_matrix': scan.alignment.tolist(),
        'instances': [
            {'bbox_3d': box, 'bbox_label_3d': scannet.NYU40_IDS.index(nyu40_id)}
            for *box, nyu40_id in scan.boxes.tolist()
            if nyu40_id in scannet.NYU40_IDS
        ],
    }
    files = {
        f'points/{name}': scan.points.astype('<f4').tobytes(),
        f'semantic_mask/{name}': scan.semantic.astype('<i8').tobytes(),
        f'instance_mask/{name}': scan.instances.astype('<i8').tobytes(),
    }
    return Output(item, files)
