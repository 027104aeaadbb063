"""One frame as the models take it, and the way back to the frame of the user's input."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from pimae.errors import UserError
from pimae.inference.options import Options, Source
from pimae.io.arrays import as_array
from pimae.io.camera import OPTICAL_TO_CLOUD, make_camera
from pimae.io.clouds import Cloud, as_cloud, read_cloud
from pimae.io.images import depth_in_metres, read_color, read_depth
from pimae.io.intrinsics import parse_calibration
from pimae.io.poses import unit_vector
from pimae.io.projection import read_camera
from pimae.prepare.indoor import POINTS_PER_FRAME, sample_indices
from pimae.prepare.levelling import IMAGE_UP, find_up, level_rotation
from pimae.prepare.rgbd.capture import make_capture, read_like
from pimae.prepare.rgbd.convert import Converter
from pimae.prepare.rgbd.pairing import Pair

_CAMERA_FRAME = "the camera's frame: x right, y down, z forward, origin at the camera"
_MIN_POINTS = 100
_SPAN = (0.05, 50.0)  # metres; a mug to a hall
_MAX_DISTANCE = 20.0
_USUAL_MIDDLE = (0.0, 3.0, -0.5)  # of a room in front of a camera
_NO_FLOOR = 'No floor was found, so the camera is taken to be level. --gravity states its tilt'
_WARNINGS = {
    'distortion': 'The camera file states lens distortion, which is left out',
    'floor': 'The stated gravity is over 15 degrees from the floor that is in view',
}


@dataclass(frozen=True)
class Placement:
    """The input's point ``p`` is ``unit * rotation @ p - shift`` in the models' upright frame."""

    description: str = _CAMERA_FRAME
    rotation: np.ndarray = field(default_factory=OPTICAL_TO_CLOUD.copy)
    unit: float = 1.0
    shift: np.ndarray = field(default_factory=lambda: np.zeros(3))

    def to_model(self, points: np.ndarray) -> np.ndarray:
        return self.unit * np.einsum('ij,nj->ni', self.rotation, points) - self.shift

    def to_input(self, points: np.ndarray) -> np.ndarray:
        return np.einsum('ji,nj->ni', self.rotation, points + self.shift) / self.unit

    def camera_to_model(self, camera: np.ndarray) -> np.ndarray:
        """A (3, 4) camera of the input's points, for those points in the models' frame."""
        linear = camera[:, :3] @ self.rotation.T
        return np.column_stack([linear, linear @ self.shift + self.unit * camera[:, 3]])


@dataclass(frozen=True)
class Observation:
    """What is known of one frame.

    Attributes:
        color: (H, W, 3) uint8 RGB.
        cloud: In the models' frame: metres, z up.
        camera: (3, 4), from that frame to ``color``.
        notes: What the user should know about how the input was read.
    """

    name: str
    color: np.ndarray | None = None
    cloud: Cloud | None = None
    camera: np.ndarray | None = None
    placement: Placement = field(default_factory=Placement)
    notes: tuple[str, ...] = ()


def observe_rgbd(
    name: str, color: Source, depth: Source, pair: Pair, converter: Converter
) -> Observation:
    """The very points that ``pimae prepare rgbd`` stores for a frame of this name."""
    calibration, unit = converter.calibration(pair)
    if isinstance(depth, str | Path):
        metres = read_depth(depth, unit)
    else:
        steps = np.asarray(depth)
        if steps.ndim != 2 or steps.dtype.kind not in 'iuf' or steps.itemsize < 2:
            raise UserError(
                f'depth: expected (H, W) of 16 bits or more, not {steps.shape} {steps.dtype}'
            )
        metres = depth_in_metres(steps, unit, 'depth')
    if isinstance(color, str | Path):
        pixels, image_up = read_like(Path(color), metres.shape)
    else:
        pixels, image_up = as_color(color), IMAGE_UP
    paths = converter.source / pair.color, converter.source / pair.depth
    max_depth = converter.options.max_depth
    capture = make_capture(pixels, metres, image_up, calibration, max_depth, name, *paths)
    rotation, found = converter.level(pair, capture, calibration)
    points = capture.points.take(sample_indices(len(capture.points), name), axis=0)
    notes = [_WARNINGS[key] for key in found['warnings'] if key in _WARNINGS]
    return Observation(
        name,
        pixels,
        Cloud(points[:, :3].astype(np.float64), points[:, 3:]),
        make_camera(calibration.color.matrix, rotation),
        Placement(rotation=rotation),
        (*notes, *([] if found['levelling'] else [_NO_FLOOR])),
    )


def observe(
    name: str, color: Source | None, points: Source | None, options: Options, metric: bool
) -> Observation:
    """An image, a cloud or both. Unless ``metric``, the cloud's size is not checked."""
    where = str(color) if isinstance(color, str | Path) else 'color'
    posed = options.camera is not None or options.intrinsics is not None
    # A camera describes the stored pixels, whichever way the picture is meant to be shown.
    pixels = None if color is None else as_color(color, upright=not posed)
    camera = None if pixels is None or not posed else _camera(options, pixels, where)
    cloud, placement = None, Placement()
    notes: list[str] = []
    if points is not None:
        where = str(points) if isinstance(points, str | Path) else 'points'
        cloud = (
            read_cloud(Path(points)) if isinstance(points, str | Path) else as_cloud(points, where)
        )
        placement, notes = _place(cloud.positions, options, metric, where)
        cloud = cloud._replace(positions=placement.to_model(cloud.positions))
    camera = None if camera is None else placement.camera_to_model(camera)
    return Observation(name, pixels, cloud, camera, placement, tuple(notes))


def as_color(color: Source, upright: bool = True) -> np.ndarray:
    """The (H, W, 3) RGB bytes of a file or an array."""
    if isinstance(color, str | Path):
        return read_color(color, upright)
    pixels = np.asarray(color)
    if pixels.dtype != np.uint8 or pixels.ndim != 3 or pixels.shape[2] != 3 or not pixels.size:
        raise UserError(f'color: expected (H, W, 3) RGB bytes, not {pixels.shape} {pixels.dtype}')
    return np.ascontiguousarray(pixels)


def _camera(options: Options, pixels: np.ndarray, image: str) -> np.ndarray:
    """(3, 4), from the input's frame, scaled so that its last row gives depth."""
    if (intrinsics := options.for_rgbd().intrinsics) is not None:
        stated = parse_calibration(intrinsics).color
        stated.check_image(pixels.shape[1], pixels.shape[0], image)
        return make_camera(stated.matrix, np.eye(3))
    if isinstance(options.camera, str | Path):
        camera, where = read_camera(Path(options.camera)), str(options.camera)
    else:
        camera, where = as_array(options.camera, (3, 4), 'camera'), 'camera'
    if np.linalg.matrix_rank(camera[:, :3]) < 3:
        raise UserError(f'{where}: a singular camera. Expected K [R | t], row by row')
    return camera / np.linalg.norm(camera[2, :3])


def _place(
    points: np.ndarray, options: Options, metric: bool, where: str
) -> tuple[Placement, list[str]]:
    if len(points) < _MIN_POINTS:
        raise UserError(f'{where}: has {len(points)} points, under the least of {_MIN_POINTS}')
    unit, notes = options.cloud_unit or 1.0, []
    some = unit * points[:: len(points) // POINTS_PER_FRAME + 1]
    low, middle, high = np.percentile(some, (1, 50, 99), axis=0)
    span = (high - low).max()
    if not span > 0 or (metric and not _SPAN[0] <= span <= _SPAN[1]):
        raise UserError(
            f'{where}: spans {span:.4g} m, outside the {_SPAN[0]} to {_SPAN[1]:g} m of an indoor '
            'scene. Give its unit: --cloud-unit 0.001 for millimetres, 0.01 for centimetres'
        )
    optical = options.cloud_frame == 'camera'
    description = _CAMERA_FRAME if optical else "the cloud's own frame and origin"
    if options.gravity is not None:
        up = -unit_vector(options.gravity, '--gravity')
        rotation = level_rotation(up) if optical or up[2] < 1 else np.eye(3)
    elif optical:
        ahead = some[some[:, 2] > 0]
        if len(ahead) < 0.9 * len(some):
            raise UserError(f"{where}: is not in a camera's frame, as z is often negative")
        floor = find_up(ahead)
        rotation = level_rotation(IMAGE_UP if floor is None else floor)
        notes += [_NO_FLOOR] if floor is None else []
    elif options.cloud_frame is None and _fills_a_view(some):
        raise UserError(
            f"{where}: lies along +z, as a depth camera's cloud does. Say which it is: "
            '--cloud-frame camera (x right, y down, z forward) or --cloud-frame upright (z up)'
        )
    else:
        rotation, description = np.eye(3), f'{description}, with z taken to be up'
    shift = np.zeros(3)
    if np.linalg.norm(middle) > _MAX_DISTANCE:  # The models have only seen coordinates near zero.
        shift = rotation @ middle - _USUAL_MIDDLE
    return Placement(description, rotation, unit, shift), notes


def _fills_a_view(points: np.ndarray) -> bool:
    """Whether the points lie in a cone of about 110 degrees around +z, and over 20 degrees wide."""
    slopes = np.abs(points[:, :2]).max(1) / points[:, 2].clip(min=1e-9)
    return bool(0.18 < slopes.max() < 1.5)
