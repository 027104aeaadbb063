"""Camera files: plain matrices, and JSON or YAML from RealSense, Open3D, ROS and OpenCV."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from pimae.errors import UserError
from pimae.io.camera import intrinsic_matrix
from pimae.io.text import parse_number, parse_numbers, read_json, read_numbers, read_text

_MATRIX_KEYS = ('k', 'camera_matrix', 'intrinsic_matrix', 'intrinsics', 'cam_k')
_CENTRE_KEYS = (('cx', 'cy'), ('ppx', 'ppy'), ('x_offset', 'y_offset'))
_SIZE_PREFIXES = ('', 'image_', 'img_')
_DISTORTION_KEYS = ('d', 'distortion_coefficients', 'coeffs')
# Uncropped sensors have their principal point within a few percent of the middle.
_MAX_OFF_CENTRE = 0.1


@dataclass(frozen=True)
class Intrinsics:
    """A pinhole camera, and where it was stated.

    Attributes:
        matrix: (3, 3) K, in 0-based pixels.
        origin: The file or option, for messages.
        size: The (width, height) it was stated for, if any.
        distorted: Whether lens distortion was stated too, which this model leaves out.
    """

    matrix: np.ndarray
    origin: str
    size: tuple[float, float] | None = None
    distorted: bool = False

    def __post_init__(self) -> None:
        if fault := _matrix_fault(self.matrix):
            raise UserError(f'{self.origin}: {fault}')

    def check_image(self, width: int, height: int, image: object) -> None:
        """Raise ``UserError`` unless this can be the camera of an image of that size."""
        (fx, _, cx), (_, fy, cy) = self.matrix[:2]
        subject = f'{image} is {width}x{height}, but {self.origin}'
        if self.size and self.size != (width, height):
            raise UserError(f'{subject} is for {self.size[0]:g}x{self.size[1]:g}')
        if not self.size and max(abs(cx / width - 0.5), abs(cy / height - 0.5)) > _MAX_OFF_CENTRE:
            raise UserError(
                f'{subject} has its centre at ({cx:g}, {cy:g}), as for another resolution. '
                'For cropped images, state width and height in a JSON camera file'
            )
        view = 2 * np.degrees(np.arctan(max(width / fx, height / fy) / 2))
        if not 5 < view < 160:
            raise UserError(f'{subject} gives a view of {view:.0f} degrees. Is fx in pixels?')


@dataclass(frozen=True)
class Calibration:
    """What a camera file states: one or both cameras, and metres per step of depth."""

    color: Intrinsics
    depth: Intrinsics | None = None
    depth_unit: float | None = None


def parse_calibration(value: str | Path) -> Calibration:
    """The calibration for ``fx,fy,cx,cy`` or for the path of a camera file."""
    if isinstance(value, str) and re.fullmatch(r'[-+\d\s.,;eE\[\]()]+', value):
        origin = f'--intrinsics {value}'
        return Calibration(Intrinsics(_matrix(parse_numbers(value, origin), origin), origin))
    return read_calibration(Path(value))


def read_calibration(path: Path) -> Calibration:
    """Read a camera file, whose ending tells JSON and YAML from a plain matrix."""
    if path.suffix.lower() not in ('.json', '.yaml', '.yml'):
        return Calibration(Intrinsics(_matrix(read_numbers(path).tolist(), path), str(path)))
    document = read_json(path) if path.suffix.lower() == '.json' else _read_yaml(path)
    top = _fields(document) if isinstance(document, dict) else {'k': document}
    sections = {'': top} | {name: _fields(v) for name, v in top.items() if isinstance(v, dict)}
    found = {name: _camera(fields, path) for name, fields in sections.items()}
    cameras = {name: camera for name, camera in found.items() if camera}
    depth = [name for name in cameras if 'depth' in name]
    others = [name for name in cameras if name not in depth]
    color = [name for name in others if re.search('colou?r|rgb', name)] or others
    if not color:
        raise UserError(
            f'{path}: no colour camera in it. Expected fx, fy, cx, cy (or ppx, ppy), '
            f'or a matrix under one of {", ".join(_MATRIX_KEYS)}'
        )
    if len(color) > 1 or len(depth) > 1:
        raise UserError(f'{path}: holds several cameras ({", ".join(cameras)}). Keep the one used')
    units = (_depth_unit(fields, path) for fields in sections.values())
    return Calibration(
        cameras[color[0]], cameras[depth[0]] if depth else None, next(filter(None, units), None)
    )


def _read_yaml(path: Path) -> Any:
    # OpenCV's first line is not YAML. The base loader builds only text, lists and dicts, so it
    # passes over OpenCV's tags. `ros2 topic echo` ends each message with '---'.
    text = read_text(path).removeprefix('%YAML:1.0')
    try:
        if any(isinstance(event, yaml.AliasEvent) for event in yaml.parse(text)):
            raise UserError(f'{path}: YAML aliases are not read. Write the values out')
        return next(yaml.load_all(text, yaml.BaseLoader), None)
    except (yaml.YAMLError, RecursionError) as error:
        raise UserError(f'{path}: not valid YAML ({" ".join(str(error).split())})') from None


def _fields(mapping: dict) -> dict[str, Any]:
    return {key.strip().lower(): value for key, value in mapping.items()}


def _flat(value: Any, where: str) -> list[float]:
    """The numbers of a list, a list of rows, or a ``rows, cols, data`` mapping."""
    value = value.get('data') if isinstance(value, dict) else value
    rows = value if isinstance(value, list) else [value]
    return [parse_number(x, where) for row in rows for x in (row if type(row) is list else [row])]


def _camera(fields: dict[str, Any], path: Path) -> Intrinsics | None:
    def numbers(*keys: str) -> list[float]:
        return [parse_number(fields.get(key), f'{path}, {key}') for key in keys]

    def is_array(key: str) -> bool:
        value = fields.get(key)
        return isinstance(value, list) or (isinstance(value, dict) and 'data' in value)

    if key := next(filter(is_array, _MATRIX_KEYS), None):
        values = _flat(fields[key], f'{path}, {key}')
        matrix = _matrix(values, path)
        # Open3D writes its matrix column by column; other tools use the same key row by row.
        if key == 'intrinsic_matrix' and not matrix[:2, 2].any():
            matrix = matrix.T
    elif 'fx' in fields:
        centre = next((keys for keys in _CENTRE_KEYS if keys[0] in fields), _CENTRE_KEYS[0])
        matrix = intrinsic_matrix(*numbers('fx', 'fy', *centre))
    else:
        return None
    sizes = [numbers(f'{p}width', f'{p}height') for p in _SIZE_PREFIXES if f'{p}width' in fields]
    lens = [x for k in filter(is_array, _DISTORTION_KEYS) for x in _flat(fields[k], f'{path}, {k}')]
    return Intrinsics(matrix, str(path), (sizes[0][0], sizes[0][1]) if sizes else None, any(lens))


def _depth_unit(fields: dict[str, Any], path: Path) -> float | None:
    for key in ('depth_unit', 'depth_units', 'depth_scale'):
        if key in fields:
            value = parse_number(fields[key], f'{path}, {key}')
            # RealSense states metres per step and Open3D steps per metre. Between the two lie
            # BOP's millimetres per step, which cannot be told from metres.
            if 0 < value <= 0.01:
                return value
            if key == 'depth_scale' and 100 <= value < np.inf:
                return 1 / value
    return None


def _matrix(values: list[float], where: object) -> np.ndarray:
    if len(values) == 4:
        return intrinsic_matrix(*values)
    if len(values) == 9:
        return np.reshape(values, (3, 3))
    if len(values) in (12, 16):
        return np.reshape(values, (-1, 4))[:3, :3]
    raise UserError(f'{where}: {len(values)} numbers; expected fx,fy,cx,cy or a 3x3 or 4x4 matrix')


def _matrix_fault(matrix: np.ndarray) -> str | None:
    if not (np.abs(matrix) < 1e7).all():
        return 'the camera holds a number that is huge or not finite'
    (fx, skew, cx), (zero, fy, cy), last = matrix
    if np.allclose(matrix @ matrix.T, np.eye(3), atol=0.01):
        return 'this is a rotation, not an intrinsic matrix'
    if cx == cy == 0 and last[:2].all():
        return 'the matrix is transposed: cx and cy belong in the last column'
    if not np.allclose([zero, *last], [0, 0, 0, 1], atol=1e-6) or abs(skew) > 0.05 * abs(fx):
        return 'not an intrinsic matrix, whose rows are fx 0 cx, 0 fy cy and 0 0 1'
    if min(fx, fy) < 1e-3:
        return f'focal lengths must be positive, not {fx:g} and {fy:g}'
    if not 2 / 3 < fx / fy < 3 / 2:
        return f'focal lengths {fx:g} and {fy:g} are too unlike. The order is fx, fy, cx, cy'
    return None
