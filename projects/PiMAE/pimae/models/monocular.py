"""MonoDETR's code for an object: how it looks in the network's input, and the way back.

Boxes here are mmdet3d's camera boxes (..., 7): bottom centre with x right, y down and z forward,
then length, height, width and KITTI's ``rotation_y``. A camera (B, 3, 4) leads from there to pixels
of the input, so it includes any crop or flip, and the boxes themselves never change.
"""

import math
from typing import NamedTuple

import torch
from mmdet3d.structures import limit_period
from torch import Tensor

from pimae import ops


class Code(NamedTuple):
    """Objects as the network sees them."""

    centres: Tensor  # (..., 2) the projected 3D centre, in fractions of the input
    sides: Tensor  # (..., 4) from there to the 2D box's left, right, top and bottom, likewise
    depths: Tensor  # (...) at which the nominal camera would see the object this large
    sizes: Tensor  # (..., 3) length, height and width in metres
    angles: Tensor  # (...) the heading, relative to the ray through the 2D box's middle

    def corners(self) -> Tensor:
        """The 2D boxes (..., 4) as left, top, right and bottom, in fractions of the input."""
        return torch.cat(
            [self.centres - self.sides[..., ::2], self.centres + self.sides[..., 1::2]], dim=-1
        )


class View(NamedTuple):
    """How a batch was photographed.

    The network never sees the camera, so it judges depth by one nominal focal length. The ratio
    to the real one corrects that, for a crop's zoom as for another lens.
    """

    camera: Tensor  # (B, 3, 4)
    height: int
    width: int
    focal: float  # nominal, in widths of the input

    def encode(self, boxes: Tensor, boxes_2d: Tensor) -> tuple[Code, Tensor]:
        """The code of boxes (B, T, 7) whose 2D boxes (B, T, 4) are in pixels of the input.

        Returns:
            It, and which objects (B, T) the network can express: those whose projected centre
            lies in both the input and the 2D box.
        """
        x, bottom, z, _, height, _, yaw = boxes.unbind(-1)
        middles = torch.stack([x, bottom - height / 2, z], dim=-1)
        seen = ops.project(middles, self.camera, (self.height, self.width))
        centres, corners = self._fractions(seen.pixels), self._fractions(boxes_2d)
        sides = torch.stack([centres - corners[..., :2], corners[..., 2:] - centres], -1).flatten(2)
        angles = self._mirror(yaw - self._ray(boxes_2d))
        code = Code(centres, sides, seen.depth / self._zoom(), boxes[..., 3:6], angles)
        return code, seen.valid & (sides >= 0).all(-1)

    def decode(self, code: Code) -> tuple[Tensor, Tensor]:
        """The boxes (B, Q, 7) and 2D boxes (B, Q, 4) that :meth:`encode` turns into ``code``."""
        pixels, boxes_2d = self._pixels(code.centres), self._pixels(code.corners())
        depths = (code.depths * self._zoom())[..., None]
        projected = torch.cat([pixels * depths, depths], dim=-1).mT - self.camera[..., 3:]
        x, y, z = torch.linalg.solve(self.camera[..., :3], projected).unbind(1)
        yaw = limit_period(self._mirror(code.angles) + self._ray(boxes_2d), period=2 * math.pi)
        length, height, width = code.sizes.unbind(-1)
        return torch.stack([x, y + height / 2, z, length, height, width, yaw], dim=-1), boxes_2d

    def _fractions(self, pixels: Tensor) -> Tensor:
        pairs = pixels.unflatten(-1, (-1, 2)) + 0.5
        return torch.stack([pairs[..., 0] / self.width, pairs[..., 1] / self.height], -1).flatten(2)

    def _pixels(self, fractions: Tensor) -> Tensor:
        x, y = fractions.unflatten(-1, (-1, 2)).unbind(-1)
        return torch.stack([x * self.width, y * self.height], dim=-1).flatten(2) - 0.5

    def _zoom(self) -> Tensor:
        return self.camera[:, 1, 1, None] / (self.focal * self.width)

    def _ray(self, boxes_2d: Tensor) -> Tensor:
        column = (boxes_2d[..., 0] + boxes_2d[..., 2]) / 2
        return ((column - self.camera[:, 0, 2, None]) / self.camera[:, 0, 0, None]).atan()

    def _mirror(self, angles: Tensor) -> Tensor:
        return torch.where(self.camera[:, 0, 0, None] < 0, math.pi - angles, angles)
