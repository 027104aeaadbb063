"""Whether a frame's camera, cloud and boxes agree with each other and with a room."""

import itertools
from collections.abc import Iterator

import numpy as np
import torch
from scipy.linalg import rq

from pimae import ops
from pimae.check.samples import BOXES, CAMERA, UNIT, UP, Fault, Sample
from pimae.errors import UserError
from pimae.io.intrinsics import Intrinsics
from pimae.prepare.levelling import find_up
from pimae.prepare.objects import image_box

_MAX_COLOR_ERROR = 0.04  # JPEG's loss is a sixth of this
_MAX_TILT = 45
_AXIS_CHANGES = [
    np.eye(3)[list(order)] * signs
    for order in itertools.permutations(range(3))
    for signs in itertools.product((1, -1), repeat=3)
]


def split_camera(camera: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """K, and the rotation from the cloud frame to the optical frame, of a (3, 4) camera."""
    upper, rotation = rq(camera[:, :3])
    signs = np.where(np.diag(upper) < 0, -1, 1)
    return upper * signs, rotation * signs[:, None]


def _axis_name(direction: np.ndarray) -> str:
    axis = abs(direction).argmax()
    return f'{"+" if direction[axis] > 0 else "-"}{"xyz"[axis]}'


def intrinsics_fault(sample: Sample, camera: np.ndarray, size: tuple[int, int]) -> Fault | None:
    """What makes the camera impossible for an image of that height and width."""
    intrinsics = split_camera(camera)[0]
    # The last row of K R has length 1, whereas that of a transposed K holds the image's centre.
    stored = np.array(sample.item['images'].get('CAM0', {}).get('depth2img', camera[:, :3]), float)
    lengths = np.linalg.norm(stored, axis=1)
    if lengths[2] > 10 and abs(stored[0] @ stored[1]) < 0.05 * lengths[0] * lengths[1]:
        return Fault(
            CAMERA, f'{sample.where}: K is transposed; cx and cy belong in its last column'
        )
    if np.allclose(lengths, 1, atol=0.01):
        return Fault(CAMERA, f'{sample.where}: it holds a rotation in place of K')
    # `prepare rgbd` has already judged the centre, and allows for cropped images.
    stated = size[::-1] if 'depth_unit' in sample.item else None
    try:
        Intrinsics(intrinsics, 'its K', stated).check_image(size[1], size[0], 'the image')
    except UserError as error:
        return Fault(CAMERA, f'{sample.where}: {str(error).partition(" For cropped")[0]}')
    return None


def _agreement(points: np.ndarray, camera: np.ndarray, color: np.ndarray) -> tuple[float, float]:
    """The share of the points that land on the image, and their mean colour error from 0 to 1."""
    xyz, matrix = (
        torch.tensor(array, dtype=torch.float32)[None] for array in (points[:, :3], camera)
    )
    projection = ops.project(xyz, matrix, (color.shape[0], color.shape[1]))
    valid = projection.valid[0].numpy()
    if not valid.any():
        return 0.0, 1.0
    u, v = np.floor(projection.pixels[0].numpy()[valid] + 0.5).astype(int).T
    seen = color[v.clip(max=color.shape[0] - 1), u.clip(max=color.shape[1] - 1)] / 255
    return valid.mean(), abs(seen - points[valid, 3:]).mean()


def alignment_fault(
    sample: Sample, points: np.ndarray, camera: np.ndarray, color: np.ndarray
) -> Fault | None:
    """Why the (N, 6) points do not land on pixels of their own colour."""
    points = points[:: len(points) // 2000 + 1]

    def agrees(change: np.ndarray) -> bool:
        share, error = _agreement(
            points, np.column_stack([camera[:, :3] @ change, camera[:, 3]]), color
        )
        return share > 0.9 and error < _MAX_COLOR_ERROR

    if (change := next(filter(agrees, _AXIS_CHANGES), None)) is None:
        share, error = _agreement(points, camera, color)
        return Fault(
            CAMERA,
            f'{sample.where}: {share:.0%} of the points land on the image, with a colour error of '
            f'{255 * error:.0f} in 255. Is K for another resolution, or the image another frame?',
        )
    if change is not _AXIS_CHANGES[0]:
        right, forward, up = map(_axis_name, change)
        return Fault(
            UP,
            f'{sample.points}: its axes are right {right}, forward {forward}, up {up}; '
            'its camera expects +x, +y, +z',
        )
    return None


def floor_normal(sample: Sample, points: np.ndarray, camera: np.ndarray) -> np.ndarray | None:
    """The (3,) upward normal of the level surfaces that a frame shows, in the cloud frame."""
    rotation = split_camera(camera)[1]
    # A pose or an accelerometer knows better for a camera that is on its side or looks down.
    if sample.item.get('levelling') in ('pose', 'gravity') and abs(rotation[1, 2]) < 0.7:
        return None
    optical = np.einsum('ij,nj->ni', rotation, points[:20_000, :3])
    optical = optical[optical[:, 2] > 0]
    up = find_up(optical) if len(optical) else None
    if up is None and abs(rotation[1, 2]) < 0.1 and not sample.item.get('levelling'):
        up = np.array([0, -1, 0])  # z is not up in the picture either
    return None if up is None else up @ rotation


def scan_floor_normal(points: np.ndarray, on_floor: np.ndarray) -> np.ndarray | None:
    """The same for a scan, from the (N,) mask of the points that are labelled as floor."""
    if on_floor.sum() < 100:
        return None
    floor = points[on_floor, :3]
    normal = np.linalg.eigh(np.cov(floor.T))[1][:, 0]
    return normal if (points[:, :3].mean(0) - floor.mean(0)) @ normal >= 0 else -normal


def tilt(normal: np.ndarray) -> float:
    """Degrees between a unit vector and z."""
    return float(np.degrees(np.arccos(np.clip(normal[2], -1, 1))))


def up_fault(sample: Sample, normal: np.ndarray | None) -> Fault | None:
    """A fault if the floor's normal is nearer to another axis than to z."""
    if normal is None or tilt(normal) < _MAX_TILT:
        return None
    return Fault(
        UP,
        f'{sample.points}: up is {_axis_name(normal)}, {tilt(normal):.0f} degrees from the +z '
        'that detectors expect',
    )


def box_faults(sample: Sample, points: np.ndarray | None) -> Iterator[Fault]:
    """The boxes that are malformed or, given the (N, 6) points, hold none of them."""
    filled = np.ones(len(sample.boxes), bool)
    if points is not None and len(sample.boxes):
        grown = torch.tensor(sample.boxes + (0, 0, 0, 0.02, 0.02, 0.02, 0), dtype=torch.float32)
        inside = ops.points_in_boxes(torch.tensor(points[None, :, :3]), grown[None])
        filled = inside[0].numpy().any(0)
    for index, (box, name) in enumerate(zip(sample.boxes, sample.names, strict=True)):
        subject = f'{sample.where}: box {index + 1} ({name or "no class"})'
        size = ' x '.join(f'{side:.3g}' for side in box[3:6])
        if not np.isfinite(box).all():
            yield Fault(BOXES, f'{subject} has a number that is not finite')
        elif box[3:6].min() < 1e-3:
            yield Fault(BOXES, f'{subject} has a zero or negative size: {size} m')
        elif box[3:6].max() > 50:
            yield Fault(UNIT, f'{subject} measures {size}, which cannot be metres')
        elif name is None:
            yield Fault(BOXES, f"{subject} has a label that is not among the set's categories")
        elif not filled[index]:
            yield Fault(BOXES, f'{subject} is empty: no point is inside it')


def outline_fault(sample: Sample) -> Fault | None:
    """For a frame without points: a fault if none of its 3D boxes projects onto its 2D box."""
    if sample.outlines is None or sample.camera is None or sample.size is None:
        return None
    overlaps = []
    for box, outline in zip(sample.boxes, sample.outlines, strict=True):
        if np.isfinite(outline).all():
            projected = image_box(box, sample.camera, *sample.size)
            pair = np.stack([outline, np.zeros(4) if projected is None else projected])
            common = (pair[:, 2:].min(0) - pair[:, :2].max(0)).clip(0).prod()
            overlaps.append(common / max((pair[:, 2:] - pair[:, :2]).prod(1).sum() - common, 1))
    if not overlaps or max(overlaps) > 0.3:
        return None
    return Fault(CAMERA, f'{sample.where}: its 3D boxes project away from their 2D boxes')
