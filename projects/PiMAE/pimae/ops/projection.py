"""From cloud points to pixels."""

from typing import NamedTuple

import torch
from torch import Tensor

from pimae.ops.inputs import check_clouds, full_precision

_NEAREST_DEPTH = 1e-6


class Projection(NamedTuple):
    """Where points fall in an image.

    Attributes:
        pixels: ``(B, N, 2)`` as u, v, with pixel centres at whole numbers from 0. Finite, but
            meaningless, for points behind the camera.
        depth: ``(B, N)``, along the optical axis.
        valid: ``(B, N)``, true for points in front of the camera and on the image.
    """

    pixels: Tensor
    depth: Tensor
    valid: Tensor


def project(points: Tensor, camera: Tensor, image_size: tuple[int, int]) -> Projection:
    """Project ``points`` ``(B, N, 3)`` into images of ``image_size`` (height, width).

    ``camera`` ``(B, 3, 4)`` takes a homogeneous point to ``(u d, v d, d)``.
    """
    check_clouds(points=points)
    if camera.shape != (points.shape[0], 3, 4):
        raise ValueError(f'camera must be ({points.shape[0]}, 3, 4), not {tuple(camera.shape)}')
    columns = full_precision(camera)[..., None].unbind(2)
    x, y, z = full_precision(points).mT.contiguous().split(1, dim=1)  # Planes vectorise.
    # Not a matrix product, which autocast or TF32 would round by up to several pixels.
    scaled = columns[0] * x + columns[1] * y + columns[2] * z + columns[3]
    depth = scaled[:, 2]
    in_front = depth > _NEAREST_DEPTH
    u, v = (scaled[:, :2] / torch.where(in_front, depth, 1)[:, None]).unbind(1)
    height, width = image_size
    valid = in_front & (u >= -0.5) & (u < width - 0.5) & (v >= -0.5) & (v < height - 0.5)
    return Projection(torch.stack([u, v], -1).nan_to_num(), depth, valid)
