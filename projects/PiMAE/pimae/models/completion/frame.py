"""The frame that the network works in, which comes from the measured points alone."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from pimae import ops
from pimae.layers.constants import constant_like
from pimae.ops.projection import Projection


def _apply(matrix: Tensor, vectors: Tensor) -> Tensor:
    """``matrix`` (B, 3, 3) on ``vectors`` (B, N, 3), in float32 also under autocast."""
    return (matrix[:, None] * vectors[:, :, None]).sum(3)


@dataclass(frozen=True)
class View:
    """A ``camera`` (B, 3, 4) that looks along +y, with x right and z up, and its image's size."""

    camera: Tensor
    image_size: tuple[int, int]

    @property
    def eye(self) -> Tensor:
        """(B, 1, 3), where the camera stands."""
        return -self._undo(self.camera[:, None, :, 3])

    def project(self, points: Tensor) -> Projection:
        return ops.project(points, self.camera, self.image_size)

    def locate(self, points: Tensor) -> Tensor:
        """Where points (B, N, 3) fall, as (B, N, 2) from 0 to 1 across and down the image."""
        return (self.project(points).pixels + 0.5) / constant_like(points, self.image_size[::-1])

    def rays(self, places: Tensor) -> Tensor:
        """The directions (B, N, 3), with y = 1, that ``locate`` maps to ``places``."""
        pixels = places * constant_like(places, self.image_size[::-1]) - 0.5
        return self._undo(F.pad(pixels, (0, 1), value=1))

    def _undo(self, vectors: Tensor) -> Tensor:
        return _apply(torch.linalg.inv_ex(self.camera[..., :3]).inverse, vectors)


@dataclass(frozen=True)
class UnitFrame:
    """A frame with its ``origin`` (B, 1, 3), ``unit`` (B, 1, 1) and ``axes`` (B, 3, 3) as rows."""

    origin: Tensor
    unit: Tensor
    axes: Tensor

    @classmethod
    def around(cls, points: Tensor, camera: Tensor | None) -> 'UnitFrame':
        """Centred on ``points`` (B, N, 3), in units of their root mean square radius.

        With a ``camera`` (B, 3, 4) the axes are the camera's, so the cloud's own do not matter.
        """
        origin = points.mean(1, keepdim=True)
        unit = (points - origin).square().sum(2).mean(1).sqrt().clamp(min=1e-12)[:, None, None]
        if camera is None:
            return cls(origin, unit, torch.eye(3, device=points.device).expand(len(points), 3, 3))
        found: list[Tensor] = []
        for row in camera[..., :3].unbind(1)[::-1]:  # Gram-Schmidt takes the intrinsics out.
            for axis in found:
                row = row - (row * axis).sum(1, keepdim=True) * axis
            found.append(F.normalize(row, dim=1))
        forward, down, right = found
        return cls(origin, unit, torch.stack([right, forward, -down], dim=1))

    def enter(self, points: Tensor) -> Tensor:
        return _apply(self.axes, (points - self.origin) / self.unit)

    def leave(self, points: Tensor) -> Tensor:
        return _apply(self.axes.mT, points) * self.unit + self.origin

    def view(self, camera: Tensor, image_size: tuple[int, int]) -> View:
        """The same camera, for points in this frame."""
        linear = camera[..., :3]
        shift = (_apply(linear, self.origin).mT + camera[..., 3:]) / self.unit
        moved = torch.cat([_apply(self.axes, linear), shift], dim=2)
        return View(moved / moved[:, 2:, 1:2], image_size)
