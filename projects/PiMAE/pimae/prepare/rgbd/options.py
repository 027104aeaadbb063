"""The options of ``pimae prepare rgbd``."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pimae.errors import UserError


@dataclass(frozen=True)
class Options:
    """Each field is the command's option of the same name; docs/own-data.md explains them."""

    intrinsics: str | Path | None = None
    depth_unit: float | str | None = None
    color: str | None = None
    depth: str | None = None
    labels: Path | None = None
    label_frame: str | None = None
    val_fraction: float = 0.1
    gravity: Sequence[float] | None = None
    world_gravity: Sequence[float] | None = None
    max_depth: float = 20.0
    ply: bool = False

    def __post_init__(self) -> None:
        unit = self.depth_unit
        if unit not in (None, 'sunrgbd') and (isinstance(unit, str) or not 0 < (unit or 0) <= 1):
            raise UserError(
                f"--depth-unit {unit}: expected 'sunrgbd' or metres per step, such as 0.001 for "
                'millimetres'
            )
        if not 0 <= self.val_fraction < 1:
            raise UserError(f'--val-fraction {self.val_fraction}: expected 0 up to, but not, 1')
        if not 0 < self.max_depth <= 1000:
            raise UserError(f'--max-depth {self.max_depth}: expected metres, up to 1000')
        if self.gravity is not None and self.world_gravity is not None:
            raise UserError('give --gravity or --world-gravity, not both')
        if self.labels and not self.labels.exists():
            raise UserError(f'{self.labels}: no such file or folder')
        if self.labels and self.label_frame not in ('cloud', 'camera'):
            raise UserError(
                f'{self.labels}: state its frame. --label-frame cloud is the levelled one of --ply '
                'files (x right, y forward, z up); camera is x right, y down, z forward'
            )
