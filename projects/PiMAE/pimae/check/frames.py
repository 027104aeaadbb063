"""Reading one frame, and running on it every check that its earlier faults leave meaningful."""

import hashlib
from dataclasses import dataclass, field

import numpy as np

from pimae.check import geometry
from pimae.check.samples import CAMERA, FILES, POINTS, UNIT, Fault, Sample
from pimae.errors import UserError
from pimae.io.images import read_color
from pimae.io.points import read_points

_DEPTHS = (0.15, 10.0)  # metres, for the median of one frame
_SCAN_SPANS = (0.5, 60.0)
_FARTHEST = 100.0
_NYU40_FLOOR = 2


@dataclass
class Result:
    """A frame's faults, and what the checks of the whole set need to know of it.

    Attributes:
        digests: Hashes of its image and its cloud.
        depth: The median depth in metres.
        tilt: Degrees between z and the normal of its floor, if that shows.
    """

    faults: list[Fault] = field(default_factory=list)
    digests: list[bytes] = field(default_factory=list)
    depth: float | None = None
    tilt: float | None = None

    def add(self, fault: Fault | None) -> bool:
        """Record a fault, and say whether there was one."""
        self.faults += [fault] if fault else []
        return fault is not None


def load(sample: Sample, faults: list[Fault]) -> tuple[np.ndarray | None, np.ndarray | None]:
    """A frame's (H, W, 3) image and its (N, 6) points in its boxes' frame, where readable."""
    arrays: list[np.ndarray | None] = []
    for read, path in ((read_color, sample.image), (read_points, sample.points)):
        arrays.append(None)
        try:
            if path and not path.is_file():
                raise UserError(f'{path}: no such file')
            arrays[-1] = read(path) if path else None
        except (UserError, OSError) as error:
            faults.append(Fault(FILES, str(error)))
    color, points = arrays
    if points is not None and sample.alignment is not None:
        with np.errstate(invalid='ignore', over='ignore'):
            points[:, :3] = points[:, :3] @ sample.alignment[:3, :3].T + sample.alignment[:3, 3]
    return color, points


def check_frame(sample: Sample) -> Result:
    """Look for every fault that one frame can show."""
    result = Result()
    color, points = load(sample, result.faults)
    result.digests = [hashlib.sha256(a.data).digest() for a in (color, points) if a is not None]
    if color is not None and sample.camera is not None:
        size = height, width = color.shape[0], color.shape[1]
        if size != sample.size:
            message = (
                f'{sample.image}: is {width}x{height}, but its camera is for another resolution'
            )
            result.add(Fault(CAMERA, message))
        else:
            result.add(geometry.intrinsics_fault(sample, sample.camera, size))
    if points is not None and not result.add(_points_fault(sample, points)):
        if sample.camera is None:
            _check_scan(sample, points, result)
        elif color is not None and not result.faults:
            _check_view(sample, points, sample.camera, color, result)
    # In a cloud that is itself wrong, every box would be empty.
    result.faults += geometry.box_faults(sample, None if result.faults else points)
    if not result.faults:
        result.add(geometry.outline_fault(sample))
    return result


def _points_fault(sample: Sample, points: np.ndarray) -> Fault | None:
    if not np.isfinite(points).all():
        count = (~np.isfinite(points).all(1)).sum()
        return Fault(POINTS, f'{sample.points}: {count} of {len(points)} points are not finite')
    xyz = np.ascontiguousarray(points[:, :3].T)
    far = (abs(xyz) > _FARTHEST).any(0).sum()
    if 0 < far < len(points) / 10:
        return Fault(POINTS, f'{sample.points}: {far} points are over {_FARTHEST:g} m away')
    if (xyz == xyz[:, :1]).all():
        return Fault(POINTS, f'{sample.points}: all of its points are the same')
    if sample.camera is not None and points[:5000, 3:].max() > 1.001:
        return Fault(POINTS, f'{sample.points}: its colours run past 1')
    return None


def _check_view(
    sample: Sample, points: np.ndarray, camera: np.ndarray, color: np.ndarray, result: Result
) -> None:
    if result.add(geometry.alignment_fault(sample, points, camera, color)):
        return
    depth = float(np.median(points[:: len(points) // 5000 + 1, :3] @ camera[2, :3]))
    if not _DEPTHS[0] < depth < _DEPTHS[1]:
        message = f'its median depth is {depth:.3g} m, outside {_DEPTHS[0]} to {_DEPTHS[1]:g} m'
        result.add(Fault(UNIT, f'{sample.points}: {message}. Was the depth unit right?'))
        return
    result.depth = depth
    normal = geometry.floor_normal(sample, points, camera)
    if not result.add(geometry.up_fault(sample, normal)) and normal is not None:
        result.tilt = geometry.tilt(normal)


def _check_scan(sample: Sample, points: np.ndarray, result: Result) -> None:
    span = np.ptp(points[:, :3], axis=0).max()
    if not _SCAN_SPANS[0] < span < _SCAN_SPANS[1]:
        result.add(
            Fault(UNIT, f'{sample.points}: the scan spans {span:.3g}, so its unit is not metres')
        )
    for kind in ('instance', 'semantic'):
        if name := sample.item.get(f'pts_{kind}_mask_path'):
            path = sample.info.parent / f'{kind}_mask' / str(name)
            if not path.is_file() or path.stat().st_size != 8 * len(points):
                result.add(Fault(FILES, f'{path}: missing, or not one int64 for each point'))
            elif kind == 'semantic':
                on_floor = np.fromfile(path, '<i8') == _NYU40_FLOOR
                result.add(geometry.up_fault(sample, geometry.scan_floor_normal(points, on_floor)))
