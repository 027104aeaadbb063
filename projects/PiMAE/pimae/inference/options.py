"""The options of ``predict``."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from pimae.errors import UserError
from pimae.prepare import rgbd

Source = str | Path | ArrayLike
# The inputs that each option describes.
_DESCRIBES = {
    'intrinsics': ('color',),
    'camera': ('color',),
    'depth_unit': ('depth',),
    'world_gravity': ('depth',),
    'max_depth': ('depth',),
    'gravity': ('depth', 'points'),
    'cloud_frame': ('points',),
    'cloud_unit': ('points',),
}


@dataclass(frozen=True)
class Options:
    """Each field but ``name`` is an option of ``pimae predict``; docs/predict.md explains them."""

    intrinsics: Source | None = None
    camera: Source | None = None
    depth_unit: float | str | None = None
    gravity: Sequence[float] | None = None
    world_gravity: Sequence[float] | None = None
    max_depth: float | None = None
    cloud_frame: str | None = None
    cloud_unit: float | None = None
    examples: str | Path | Mapping[str, Sequence[Source]] | None = None
    min_score: float | None = None
    name: str | None = None

    def check(self, given: set[str]) -> None:
        """Refuse what cannot hold, or would have no effect on the ``given`` inputs."""
        for option, inputs in _DESCRIBES.items():
            if getattr(self, option) is not None and not given & set(inputs):
                raise UserError(f'{flag(option)} needs {" or ".join(map(flag, inputs))}')
        if {'depth', 'points'} <= given or ('depth' in given and 'color' not in given):
            raise UserError('--depth goes with --color, in place of --points')
        if self.camera is not None and (self.intrinsics is not None or 'depth' in given):
            raise UserError('--camera replaces --intrinsics, and only where there is no --depth')
        if self.cloud_frame not in (None, 'upright', 'camera'):
            raise UserError(f"--cloud-frame {self.cloud_frame}: expected 'upright' or 'camera'")
        if 'points' in given and self.intrinsics is not None and self.cloud_frame != 'camera':
            raise UserError(
                '--intrinsics do not say where the camera stands in a cloud. Add --cloud-frame '
                'camera if the cloud is x right, y down, z forward, or else give --camera'
            )
        if self.cloud_unit is not None and not 1e-9 <= self.cloud_unit <= 1e6:
            raise UserError(f'--cloud-unit {self.cloud_unit}: expected metres per unit, as 0.001')
        if self.min_score is not None and not 0 <= self.min_score <= 1:
            raise UserError(f'--min-score {self.min_score}: expected 0 to 1')

    def for_rgbd(self) -> rgbd.Options:
        """Those that ``pimae prepare rgbd`` shares, in its forms."""
        intrinsics = self.intrinsics
        if intrinsics is not None and not isinstance(intrinsics, str | Path):
            intrinsics = ','.join(map(str, np.ravel(intrinsics).tolist()))
        return rgbd.Options(
            intrinsics=intrinsics,
            depth_unit=self.depth_unit,
            gravity=self.gravity,
            world_gravity=self.world_gravity,
            max_depth=rgbd.Options.max_depth if self.max_depth is None else self.max_depth,
        )


def flag(option: str) -> str:
    """An option as the command line spells it."""
    return f'--{option.replace("_", "-")}'
