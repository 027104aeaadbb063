"""Reading a colour and a depth image, and bringing them onto one pixel grid."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ImageOps

from pimae.errors import UserError
from pimae.io.camera import intrinsic_matrix, make_camera
from pimae.io.images import open_image, orientation, read_color, read_depth
from pimae.io.intrinsics import Calibration
from pimae.prepare.indoor import sample_cloud
from pimae.prepare.levelling import IMAGE_UP

_MIN_RANGE = 0.05
# Where the top of the picture lies among the stored pixels, by EXIF orientation.
_TOPS = {3: (0, 1, 0), 4: (0, 1, 0), 5: (-1, 0, 0), 6: (-1, 0, 0), 7: (1, 0, 0), 8: (1, 0, 0)}


class Capture(NamedTuple):
    """One frame, before levelling.

    Attributes:
        color: (H, W, 3) uint8, the image that the intrinsics describe.
        points: (50000, 6) in the optical frame.
        image_up: (3,) the direction in which the picture is upright.
        too_far: The number of pixels left out for their depth.
    """

    color: np.ndarray
    points: np.ndarray
    image_up: np.ndarray
    too_far: int


def read_capture(
    color_path: Path,
    depth_path: Path,
    calibration: Calibration,
    unit: float | str,
    max_depth: float,
    name: str,
) -> Capture:
    """Back-project a frame. ``unit`` is as for ``read_depth``; ``name`` seeds the sampling."""
    depth = read_depth(depth_path, unit)
    color, image_up = read_like(color_path, depth.shape)
    return make_capture(
        color, depth, image_up, calibration, max_depth, name, color_path, depth_path
    )


def make_capture(
    color: np.ndarray,
    depth: np.ndarray,
    image_up: np.ndarray,
    calibration: Calibration,
    max_depth: float,
    name: str,
    color_path: Path,
    depth_path: Path,
) -> Capture:
    """As ``read_capture``, for pixels and metres in memory. The paths only go into messages."""
    too_far = _drop_far(depth, max_depth, depth_path)
    height, width = color.shape[:2]
    calibration.color.check_image(width, height, color_path)
    intrinsics = calibration.color.matrix
    if _same_shape(depth.shape, color.shape):
        x, y = depth.shape[1] / width, depth.shape[0] / height
        on_depth = intrinsic_matrix(x, y, (x - 1) / 2, (y - 1) / 2) @ intrinsics
    elif calibration.depth:
        calibration.depth.check_image(depth.shape[1], depth.shape[0], depth_path)
        on_depth = calibration.depth.matrix
    else:
        raise UserError(
            f'{depth_path} is {depth.shape[1]}x{depth.shape[0]}, another shape than the '
            f'{width}x{height} of {color_path}. Register depth to colour, or give both cameras'
        )
    colors = color
    if depth.shape != (height, width):
        colors, depth = resample(color, depth, intrinsics @ np.linalg.inv(on_depth))
    points = sample_cloud(depth, colors, make_camera(on_depth, np.eye(3)), name)
    return Capture(color, points, image_up, too_far)


def _drop_far(depth: np.ndarray, max_depth: float, path: Path) -> int:
    """Zero the outliers in place and count them. If most pixels are such, the unit is wrong."""
    measured, far = np.count_nonzero(depth != 0), depth > max_depth
    too_far = int(np.count_nonzero(far))
    if not measured:
        raise UserError(f'{path}: no pixel has a depth')
    if too_far > measured / 2 or np.count_nonzero(depth > _MIN_RANGE) < measured / 2:
        raise UserError(
            f'{path}: its median depth is {np.median(depth[depth > 0]):.3g} m, outside '
            f'{_MIN_RANGE} to {max_depth:g} m. Check --depth-unit, or raise --max-depth'
        )
    depth[far] = 0
    return too_far


def _same_shape(a: tuple[int, ...], b: tuple[int, ...]) -> bool:
    return abs(a[0] * b[1] / (a[1] * b[0]) - 1) <= 0.01


def read_like(path: Path, depth_shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The colour image and its upright direction, turned by its EXIF tag only if the depth was."""
    with open_image(path) as image:
        tag, stored = orientation(image), (image.height, image.width)
        turned = _same_shape(depth_shape, stored[::-1]) and not _same_shape(depth_shape, stored)
        if tag in (5, 6, 7, 8) and turned:
            return np.asarray(ImageOps.exif_transpose(image).convert('RGB')), IMAGE_UP
    return read_color(path), np.array(_TOPS.get(tag, IMAGE_UP), dtype=float)


def resample(
    color: np.ndarray, depth: np.ndarray, to_color: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The colour at each depth pixel, and the depth of only those that the colour image covers.

    Enlarging the depth instead would turn slopes into stairs.
    """
    columns = np.rint(to_color[0, 0] * np.arange(depth.shape[1]) + to_color[0, 2]).astype(int)
    rows = np.rint(to_color[1, 1] * np.arange(depth.shape[0]) + to_color[1, 2]).astype(int)
    covered = np.outer(
        (rows >= 0) & (rows < color.shape[0]), (columns >= 0) & (columns < color.shape[1])
    )
    return color.take(rows, 0, mode='clip').take(columns, 1, mode='clip'), depth * covered
