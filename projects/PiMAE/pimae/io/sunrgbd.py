"""SUN RGB-D's metadata, and the text files that VoteNet's MATLAB scripts make from it."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pimae.errors import UserError
from pimae.io.arrays import as_array, read_mat
from pimae.io.camera import OPTICAL_TO_CLOUD, camera_from_depth2img
from pimae.io.intrinsics import Intrinsics
from pimae.io.objects import read_objects
from pimae.io.text import read_numbers

CLASSES = tuple(
    [
        'bed',
        'table',
        'sofa',
        'chair',
        'toilet',
        'desk',
        'dresser',
        'night_stand',
        'bookshelf',
        'bathtub',
    ]
)
_Outline = tuple[str, np.ndarray]  # a 2D box's class, and its x, y, width and height
_FROM_SENSOR = re.compile(r'(?:.*/)?((?:kv1|kv2|xtion|realsense)/.+)')


class Calibration(NamedTuple):
    """K in 1-based pixels and the levelling rotation Rtilt, each (3, 3), and their origin."""

    intrinsics: np.ndarray
    tilt: np.ndarray
    origin: str

    def camera(self, height: int, width: int, image: Path) -> np.ndarray:
        """The (3, 4) camera, once it is known to suit the image."""
        Intrinsics(self.intrinsics, self.origin).check_image(width, height, image)
        if not np.allclose(self.tilt @ self.tilt.T, np.eye(3), atol=0.02):
            raise UserError(f'{self.origin}: Rtilt is not a rotation')
        # The toolbox multiplies by Rtilt. Its transpose would undo that only to the digits stored.
        return camera_from_depth2img(self.intrinsics @ np.linalg.inv(self.tilt @ OPTICAL_TO_CLOUD))


class Annotation(NamedTuple):
    """An object of any class.

    Attributes:
        name: Its class.
        box: (7,) centre, full sizes and yaw; ``None`` if the metadata leaves a part out.
        box_2d: (4,) ``x1, y1, x2, y2``; ``None`` if it has no partner among the 2D boxes.
        in_benchmark: False where the benchmark's scripts had given up on the frame.
    """

    name: str
    box: np.ndarray | None
    box_2d: np.ndarray | None
    in_benchmark: bool = True


class Entry(NamedTuple):
    """A frame of the metadata, with the keys of its files."""

    color: str
    depth: str
    calibration: Calibration
    annotations: list[Annotation]


def release_key(path: object) -> str | None:
    """A path from its sensor's folder on, in lower case; the metadata's prefixes vary."""
    found = _FROM_SENSOR.fullmatch(re.sub(r'[/\\]+', '/', str(path)).casefold().rstrip('/'))
    return found[1] if found else None


def _key(path: object, where: object) -> str:
    if (key := release_key(path)) is None:
        raise UserError(f'{where}: {path!r} is not below kv1, kv2, xtion or realsense')
    return key


def read_split(path: Path) -> dict[str, str]:
    """The split of each frame's folder in ``allsplit.mat``. Detection validates on ``alltest``."""
    return {
        _key(folder, path): split
        for split, name in (('train', 'alltrain'), ('val', 'alltest'))
        for folder in np.ravel(read_mat(path, name))
    }


def read_metadata(path: Path, boxes_2d: Path | None = None) -> list[Entry]:
    """The frames in the order of their ids.

    Args:
        path: ``SUNRGBDMeta.mat`` for labels v1, or ``SUNRGBDMeta3DBB_v2.mat``.
        boxes_2d: ``SUNRGBDMeta2DBB_v2.mat``, for labels v2.
    """
    # SciPy's structs are bulky, so one file's are let go before the other's are loaded.
    flat = _outlines(read_mat(boxes_2d, 'SUNRGBDMeta2DBB'), boxes_2d) if boxes_2d else []
    frames = _structs(read_mat(path, 'SUNRGBDMeta'))
    flat = flat if boxes_2d else _outlines(frames, path)
    if len(flat) != len(frames):
        raise UserError(f'{boxes_2d}: has {len(flat)} frames, but {path} has {len(frames)}')
    entries = []
    for number, (frame, outlines) in enumerate(zip(frames, flat, strict=True), 1):
        where = f'{path}, frame {number}'
        try:
            matrices = (as_array(frame[key], (3, 3), where).astype(float) for key in ('K', 'Rtilt'))
            calibration = Calibration(next(matrices), next(matrices), where)
            annotations = _pair(_structs(frame['groundtruth3DBB']), outlines, bool(boxes_2d))
            color, depth = _key(frame['rgbpath'], where), _key(frame['depthpath'], where)
            entries.append(Entry(color, depth, calibration, annotations))
        except KeyError as error:
            raise UserError(f'{where}: has no field {error}') from None
    return entries


def _structs(value: Any) -> list[dict]:
    """A struct array, which loads as a dict if it has one element and an array if it has none."""
    values = value if isinstance(value, list) else [value]
    return [struct for struct in values if isinstance(struct, dict)]


def _numbers(value: Any) -> np.ndarray:
    # As floats: MATLAB stores small whole numbers in bytes, whose sums would wrap.
    return np.ravel(value).astype(float)


def _outlines(frames: Any, path: Path) -> list[list[_Outline]]:
    try:
        lists = (_structs(frame['groundtruth2DBB']) for frame in _structs(frames))
        return [
            [(str(b.get('classname')), _numbers(b['gtBb2D'])) for b in boxes] for boxes in lists
        ]
    except KeyError as error:
        raise UserError(f'{path}: has no field {error}') from None


def _pair(boxes: list[dict], outlines: list[_Outline], by_name: bool) -> list[Annotation]:
    """Pair 3D and 2D boxes by position, as the scripts do until the first pair that fails."""
    annotations, in_benchmark = [], True
    padded = outlines + [('', np.empty(0))] * len(boxes)
    for box, (partner, xywh) in zip(boxes, padded, strict=False):
        name = str(box['classname'])
        centre, halves, heading = (_numbers(box[k]) for k in ('centroid', 'coeffs', 'orientation'))
        paired = len(xywh) >= 4 and (not by_name or partner == name)
        whole = len(centre) >= 3 and len(halves) >= 3 and len(heading) >= 2
        in_benchmark = in_benchmark and paired and whole
        box_3d = _box(centre, halves, heading) if whole else None
        annotations.append(
            Annotation(name, box_3d, _box_2d(xywh) if paired else None, in_benchmark)
        )
    return annotations


def _box(centre: np.ndarray, halves: np.ndarray, heading: np.ndarray) -> np.ndarray:
    # The heading lies along the second of the half sizes.
    return np.array([*centre[:3], *2 * abs(halves[[1, 0, 2]]), np.arctan2(heading[1], heading[0])])


def _box_2d(xywh: np.ndarray) -> np.ndarray:
    return np.concatenate([xywh[:2], xywh[:2] + xywh[2:4]])


def read_label_file(path: Path) -> list[Annotation]:
    """The lines ``class x y w h centre half-sizes heading`` of a ``sunrgbd_trainval`` folder."""
    return [
        Annotation(name, _box(row[4:7], row[7:10], row[10:]), _box_2d(row))
        for _, name, row in read_objects(path, (12,))
    ]


def read_calib_file(path: Path) -> Calibration:
    """Rtilt and then K, each column by column, of a ``sunrgbd_trainval`` folder."""
    tilt, intrinsics = as_array(read_numbers(path), (18,), path).reshape(2, 3, 3)
    return Calibration(intrinsics.T, tilt.T, str(path))


def read_frame_calibration(intrinsics: Path, extrinsics: Path) -> Calibration:
    """The calibration in a frame's own folder, whose files go row by row."""
    matrix = as_array(read_numbers(intrinsics), (9,), intrinsics).reshape(3, 3)
    rotation = as_array(read_numbers(extrinsics), (12,), extrinsics).reshape(3, 4)[:, :3]
    tilt = OPTICAL_TO_CLOUD @ rotation @ OPTICAL_TO_CLOUD.T
    return Calibration(matrix, tilt, f'{intrinsics} with {extrinsics.name}')
