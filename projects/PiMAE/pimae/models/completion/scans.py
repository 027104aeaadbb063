"""From a user's scan and photograph to the network's input."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from pimae import ops
from pimae.errors import UserError
from pimae.io.arrays import as_array
from pimae.io.resize import resize_view

_CANDIDATES = 50_000


class Scan(NamedTuple):
    """A batch of one for the network. Its points and camera are relative to ``origin`` (3,)."""

    points: Tensor
    images: Tensor
    camera: Tensor | None
    origin: np.ndarray


def sample_scan(
    points: np.ndarray,
    color: ArrayLike,
    camera: ArrayLike | None,
    image_size: tuple[int, int],
    count: int,
    least: int,
) -> Scan:
    """Take ``count`` of ``points`` (N, 3) evenly, from those that a camera, if given, looks at.

    Args:
        least: Fewer distinct points than this are refused; up to ``count`` they are repeated.
    """
    color = np.asarray(color)
    if color.dtype != np.uint8 or color.ndim != 3 or color.shape[2] != 3 or not color.size:
        raise UserError(f'the image must be (H, W, 3) RGB bytes, not {color.shape} {color.dtype}')
    if len(points) < least:
        raise UserError(f'the cloud has {len(points)} points, but this model needs {least}')
    image, factor = resize_view(color, image_size)
    # Surveyed coordinates are too large for float32.
    origin = points.mean(0, dtype=np.float64)
    cloud, matrix, where = torch.from_numpy(points - origin).float()[None], None, ''
    if camera is not None:
        moved = factor @ as_array(camera, (3, 4), 'the camera')
        if np.linalg.matrix_rank(moved[:, :3]) < 3:
            raise UserError('the camera is singular: expected K [R | t], from points to pixels')
        moved[:, 3] += moved[:, :3] @ origin
        matrix = torch.from_numpy(moved / np.linalg.norm(moved[2, :3])).float()[None]
        cloud, where = cloud[:, ops.project(cloud, matrix, image_size).valid[0]], ' in the image'
    if cloud.shape[1] > _CANDIDATES:
        cloud = cloud[:, np.random.default_rng(0).choice(cloud.shape[1], _CANDIDATES, False)]
    distinct = len(np.unique(cloud[0].numpy(), axis=0))
    if distinct < least:
        raise UserError(
            f'the cloud has {distinct} distinct points{where}, but this model needs {least}'
        )
    order = ops.farthest_point_sample(cloud, min(count, distinct))[0].numpy()
    images = torch.from_numpy(image).permute(2, 0, 1)[None] / 255
    return Scan(cloud[:, np.resize(order, count)], images, matrix, origin)
