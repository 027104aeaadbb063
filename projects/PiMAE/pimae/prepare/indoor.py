"""A prepared indoor set, in mmdet3d's SUN RGB-D layout."""

import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from pimae.errors import UserError
from pimae.io.camera import back_project, depth2img_from_camera
from pimae.io.images import EncodedImage
from pimae.io.infos import encode_infos
from pimae.prepare.writer import Output, Task, write_set

POINTS_PER_FRAME = 50_000


@dataclass(frozen=True)
class Objects:
    """The labelled objects of a frame.

    Attributes:
        labels: (T,) indices into the set's classes.
        boxes: (T, 7) gravity centre, full sizes and yaw, in the cloud frame.
        boxes_2d: (T, 4) ``x1, y1, x2, y2``, with the image spanning 0 to its width and height.
    """

    labels: np.ndarray
    boxes: np.ndarray
    boxes_2d: np.ndarray


@dataclass(frozen=True)
class Frame:
    """One frame of an indoor set.

    Attributes:
        image: The colour image.
        points: (N, 6) metres and colours from 0 to 1; 50,000 of them are stored.
        camera: (3, 4), at the cloud's origin.
        objects: ``None`` if nobody labelled the frame, which is not the same as an empty frame.
        notes: More JSON-ready keys for the frame's item in the info file.
        files: More files, by path relative to the set.
    """

    image: EncodedImage
    points: np.ndarray
    camera: np.ndarray
    objects: Objects | None = None
    notes: Mapping[str, Any] = field(default_factory=dict)
    files: Mapping[str, bytes] = field(default_factory=dict)


def sample_indices(count: int, name: str) -> np.ndarray:
    """50,000 of ``range(count)`` in random order, seeded by a frame's name.

    None repeats unless there are too few.
    """
    rng = np.random.default_rng(zlib.crc32(name.encode(errors='backslashreplace')))
    chosen = rng.choice(count, min(count, POINTS_PER_FRAME), replace=False)
    return np.resize(chosen, POINTS_PER_FRAME)


def sample_cloud(depth: np.ndarray, color: np.ndarray, camera: np.ndarray, name: str) -> np.ndarray:
    """The (50000, 6) cloud of a frame, back-projecting only the pixels that are kept.

    Args:
        depth: (H, W) metres, 0 where missing.
        color: (H, W, 3) uint8.
        camera: (3, 4).
        name: The frame's name, which seeds the choice.
    """
    measured = np.flatnonzero(depth > 0)
    if not len(measured):
        raise UserError('no pixel has a depth')
    chosen = measured[sample_indices(len(measured), name)]
    rows, columns = np.divmod(chosen, depth.shape[1])
    cloud = np.empty((len(chosen), 6), np.float32)
    cloud[:, :3] = back_project(np.column_stack([columns, rows]), depth.take(chosen), camera)
    cloud[:, 3:] = color.reshape(-1, 3).take(chosen, axis=0) / np.float32(255)
    return cloud


def write_indoor_set(
    out: Path,
    tasks: Sequence[Task[Frame]],
    classes: Sequence[str],
    *,
    recipe: Mapping[str, Any],
    source: Path | None = None,
    faults: Sequence[str] = (),
    report: Callable[[list[dict]], None] | None = None,
    more_indices: Callable[[dict[str, list]], Mapping[str, bytes]] = lambda items: {},
) -> None:
    """Write frames whose split is ``'train'`` or ``'val'``, as ``write_set`` does.

    Args:
        out: The set's folder.
        tasks: The frames. A task's name is the stem of its files.
        classes: Class names, in the order of their labels.
        recipe: As for ``write_set``. It is also stored, as ``metainfo.recipe``.
        source: As for ``write_set``.
        faults: As for ``write_set``.
        report: Called with the info items of all good frames, to print a summary.
        more_indices: Given those items by split, returns further index files by relative path.
    """
    categories = {name: label for label, name in enumerate(classes)}
    metainfo = {'dataset': 'sunrgbd', 'categories': categories, 'recipe': dict(recipe)}

    def index(items: dict[str, list]) -> dict[str, bytes]:
        if report:
            report([item for group in items.values() for item in group])
        return {
            f'sunrgbd_infos_{split}.pkl': encode_infos(metainfo, items.get(split, []))
            for split in ('train', 'val')
        } | dict(more_indices(items))

    encoding = [Task(t.name, t.split, partial(_encode, t), t.inputs, t.settings) for t in tasks]
    recipe = {**recipe, 'classes': list(classes)}
    write_set(out, encoding, index, recipe=recipe, source=source, faults=faults)


def _encode(task: Task[Frame]) -> Output:
    frame = task.make()
    if not len(frame.points):
        raise UserError('it has no points')
    points = frame.points.take(sample_indices(len(frame.points), task.name), axis=0).astype('<f4')
    if not np.isfinite(points).all():
        raise UserError('some of its points are not finite')
    image, objects = frame.image, frame.objects
    item = {
        'lidar_points': {'num_pts_feats': 6, 'lidar_path': f'{task.name}.bin'},
        'images': {
            'CAM0': {
                'img_path': task.name + image.ending,
                'height': image.height,
                'width': image.width,
                'depth2img': depth2img_from_camera(frame.camera).tolist(),
            }
        },
        'instances': [] if objects is None else _instances(objects),
        'labelled': objects is not None,
        **frame.notes,
    }
    files = {
        f'points/{task.name}.bin': points.tobytes(),
        f'sunrgbd_trainval/image/{task.name}{image.ending}': image.content,
    }
    return Output(item, {**files, **frame.files})


def _instances(objects: Objects) -> list[dict]:
    columns = (objects.labels.tolist(), objects.boxes.tolist(), objects.boxes_2d.tolist())
    return [
        {'bbox': box_2d, 'bbox_label': label, 'bbox_3d': box, 'bbox_label_3d': label}
        for label, box, box_2d in zip(*columns, strict=True)
    ]
