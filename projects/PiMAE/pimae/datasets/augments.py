"""Random changes to a batch of ``Frames`` on its device. Each keeps the camera right.

The cloud is only ever turned, mirrored or scaled evenly, which keeps its farthest-point order.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from pimae.registry import TRANSFORMS
from pimae.structures import Frames


def move_points(frames: Frames, linear: Tensor) -> Frames:
    """Map each cloud by ``linear`` (B, 3, 3); every point still projects where it did."""
    undo = torch.linalg.inv_ex(linear).inverse  # `inv` would wait for the device
    camera = torch.cat([frames.camera[..., :3] @ undo, frames.camera[..., 3:]], dim=2)
    return Frames(frames.points @ linear.mT, frames.images, camera)


def warp_images(frames: Frames, source: Tensor) -> Frames:
    """Resample each image, where ``source`` (B, 3, 3) maps a new position to the old one.

    Positions are in pixels from the image's centre. What lies outside the old image becomes 0.
    """
    height, width = frames.images.shape[2:]
    zero = source.new_zeros(len(source))
    to_unit = _affine(zero + 2 / width, zero, zero, zero, zero + 2 / height, zero)
    theta = to_unit @ source @ torch.linalg.inv_ex(to_unit).inverse
    grid = F.affine_grid(theta[:, :2], list(frames.images.shape), align_corners=False)
    images = F.grid_sample(frames.images, grid, align_corners=False)
    centre = _affine(
        zero + 1, zero, zero + (width - 1) / 2, zero, zero + 1, zero + (height - 1) / 2
    )
    to_new = centre @ torch.linalg.inv_ex(centre @ source).inverse
    return Frames(frames.points, images, to_new @ frames.camera)


def _affine(*top_rows: Tensor) -> Tensor:
    zero = torch.zeros_like(top_rows[0])
    return torch.stack([*top_rows, zero, zero, zero + 1], dim=1).unflatten(1, (3, 3))


def _uniform(frames: Frames, low: float, high: float) -> Tensor:
    return frames.camera.new_empty(len(frames.camera)).uniform_(low, high)


@TRANSFORMS.register_module()
class FlipFrames:
    """Mirror the cloud and the image left to right, together."""

    def __init__(self, probability: float = 0.5):
        self.probability = probability

    def __call__(self, frames: Frames) -> Frames:
        sign = torch.where(_uniform(frames, 0, 1) < self.probability, -1.0, 1.0)
        zero = torch.zeros_like(sign)
        mirror = _affine(sign, zero, zero, zero, zero + 1, zero)
        return warp_images(move_points(frames, mirror), mirror)


@TRANSFORMS.register_module()
class TurnAndScaleCloud:
    """Turn the cloud about z by up to ``degrees`` either way, and scale it within ``scale``."""

    def __init__(self, degrees: float = 30, scale: tuple[float, float] = (0.85, 1.15)):
        self.radians = math.radians(degrees)
        self.scale = scale

    def __call__(self, frames: Frames) -> Frames:
        angle = _uniform(frames, -self.radians, self.radians)
        cos, sin, zero = angle.cos(), angle.sin(), torch.zeros_like(angle)
        turn = _affine(cos, -sin, zero, sin, cos, zero)
        return move_points(frames, turn * _uniform(frames, *self.scale)[:, None, None])


@TRANSFORMS.register_module()
class CropAndTurnImage:
    """Crop a share ``side`` of each side, turned by up to ``degrees``, and resize it back."""

    def __init__(self, side: tuple[float, float] = (0.7, 1.0), degrees: float = 0):
        self.side = side
        self.radians = math.radians(degrees)

    def __call__(self, frames: Frames) -> Frames:
        height, width = frames.images.shape[2:]
        side, angle = _uniform(frames, *self.side), _uniform(frames, -self.radians, self.radians)
        cos, sin = side * angle.cos(), side * angle.sin()
        x, y = (_uniform(frames, -0.5, 0.5) * (1 - side) * size for size in (width, height))
        return warp_images(frames, _affine(cos, -sin, x, sin, cos, y))
