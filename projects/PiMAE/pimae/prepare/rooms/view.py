"""Where the camera stands, and which objects it sees well enough to be asked for."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from pimae.io.camera import OPTICAL_TO_CLOUD, intrinsic_matrix, make_camera
from pimae.prepare.rooms.furniture import LABELLED
from pimae.prepare.rooms.layout import Item, Room
from pimae.prepare.rooms.raycast import Solids, cast

# Height, width and focal length in pixels, like those of SUN RGB-D's four sensors.
SENSORS = ((530, 730, 529.5), (427, 561, 520.0), (441, 591, 570.0), (531, 681, 692.0))
MIN_IMAGE_SHARE = 0.008  # 400 of a cloud's 50,000 points
MIN_VISIBLE = 0.3
_PREVIEW_STEP = 8


class View(NamedTuple):
    """A hand-held camera.

    Attributes:
        size: Height and width of its image.
        camera: (3, 4) matrix from the levelled cloud to (u d, v d, d).
        to_cloud: (4, 4) motion from the room to the cloud: a turn about z, and a shift.
    """

    size: tuple[int, int]
    camera: np.ndarray
    to_cloud: np.ndarray


def draw_view(room: Room, sensor: int, wanted: int, rng: Generator) -> View | None:
    """Stand somewhere and look towards the furniture.

    Returns:
        None if there is no room to stand, something is in the way, or fewer than ``wanted``
        labelled objects lie ahead.
    """
    height, width, focal = SENSORS[sensor]
    x, y = (0.3 + rng.beta(0.5, 0.5, 2) * (room.size[:2] - 0.6)).tolist()
    targets = np.array([(item.x, item.y) for item in room.standing if item.kind in LABELLED])
    dx, dy = (targets - (x, y)).T
    # The first piece brought in is what the room is for, so it is the usual subject.
    bearings, subject = np.arctan2(dy, dx), rng.integers(len(targets)) * rng.integers(2)
    heading = bearings[subject] + rng.normal(0, 0.25)
    if (np.cos(bearings - heading) > focal / math.hypot(focal, width / 2)).sum() < wanted:
        return None
    photographer = Item('person', x, y, np.array((1.1, 0.5, 1.7)), heading)
    photographer.x, photographer.y = photographer.offset(0.35, 0)
    if any(photographer.touches(item) for item in room.standing):
        return None

    to_cloud = np.eye(4)
    to_cloud[:3, :3] = Rotation.from_euler('z', math.pi / 2 - heading).as_matrix()
    to_cloud[:3, 3] = -to_cloud[:3, :3] @ (x, y, rng.uniform(1.05, 1.65))

    cx, cy = rng.normal(((width - 1) / 2, (height - 1) / 2), 3)
    tilt = Rotation.from_euler('yx', (rng.normal(0, 2.5), -rng.uniform(5, 30)), degrees=True)
    camera = make_camera(
        intrinsic_matrix(focal, focal, cx, cy), tilt.as_matrix() @ OPTICAL_TO_CLOUD
    )
    return View((height, width), camera, to_cloud)


def visibility(solids: Solids, view: View, owners: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """How much of each of N objects shows, judged on every eighth pixel.

    Returns:
        (N,) share of the image that each fills, and (N,) share of its silhouette that is neither
        hidden nor cut off.
    """
    height, width = (side // _PREVIEW_STEP for side in view.size)
    camera = np.diag([1 / _PREVIEW_STEP, 1 / _PREVIEW_STEP, 1]) @ view.camera @ view.to_cloud
    seen = solids.owners[cast(solids, camera, (height, width))[1]]
    shown = np.bincount(seen.ravel(), minlength=max(owners) + 1)[owners]
    # A silhouette is measured on a canvas that extends an image's size beyond each border.
    wide = np.array([(1, 0, width), (0, 1, height), (0, 0, 1)]) @ camera
    whole = np.ones(len(owners))
    for index in np.flatnonzero(shown):
        alone = solids.select(solids.owners == owners[index])
        whole[index] = np.count_nonzero(cast(alone, wide, (3 * height, 3 * width))[1] >= 0)
    return shown / seen.size, shown / whole
