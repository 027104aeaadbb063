"""One frame from one seed: a furnished room, a view of it, and its labels."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.ndimage import find_objects

from pimae.prepare.rooms.furniture import LABELLED
from pimae.prepare.rooms.layout import STYLES, Item, build, furnish
from pimae.prepare.rooms.raycast import Solids, cast
from pimae.prepare.rooms.sensor import measure_color, measure_depth
from pimae.prepare.rooms.shading import shade
from pimae.prepare.rooms.view import (
    MIN_IMAGE_SHARE,
    MIN_VISIBLE,
    SENSORS,
    View,
    draw_view,
    visibility,
)

CLASSES = tuple(LABELLED)
FEWEST, MOST = 3, 10  # labelled objects in view


class Scene(NamedTuple):
    """A room ready to be photographed; ``labelled`` and the solids' owners index ``items``."""

    items: list[Item]
    solids: Solids
    view: View
    labelled: list[int]

    def labels(self) -> np.ndarray:
        """(N,) indices into ``CLASSES``."""
        return np.array([CLASSES.index(self.items[index].kind) for index in self.labelled])

    def boxes(self) -> np.ndarray:
        """(N, 7) centre, size and yaw in the cloud's frame. An object faces along its yaw."""
        motion = self.view.to_cloud
        boxes = []
        for item in (self.items[index] for index in self.labelled):
            centre = motion[:3] @ (item.x, item.y, item.size[2] / 2, 1)
            x, y = motion[:2, :2] @ (np.cos(item.yaw), np.sin(item.yaw))
            boxes.append((*centre, *item.size, np.arctan2(y, x)))
        return np.array(boxes)


class Photo(NamedTuple):
    """(H, W, 3) uint8 RGB, (H, W) depth in metres, and (N, 4) x1, y1, x2, y2 of what shows."""

    color: np.ndarray
    depth: np.ndarray
    boxes_2d: np.ndarray


def draw_scene(rng: Generator) -> Scene:
    """Draw rooms and views until one shows 3 to 10 objects of the labelled classes."""
    # Chosen first, or the retries would favour crowded rooms and wide lenses.
    style, sensor = str(rng.choice(list(STYLES))), int(rng.integers(len(SENSORS)))
    wanted = int(rng.integers(FEWEST, MOST + 1))
    while True:
        room = furnish(style, rng)
        items = room.items()
        candidates = [index for index, item in enumerate(items) if item.kind in LABELLED]
        for _ in range(30 if len(candidates) >= wanted else 0):
            if (view := draw_view(room, sensor, wanted, rng)) is None:
                continue
            solids = build(items, rng)
            share, visible = visibility(solids, view, candidates)
            findable = (share >= MIN_IMAGE_SHARE) & (visible >= MIN_VISIBLE)
            if FEWEST <= findable.sum() <= MOST:
                labelled = np.compress(findable, candidates).tolist()
                # The others are carried out: a glimpse of one would be a missing label.
                gone = [items[index] for index in candidates if index not in labelled]
                kept = np.array([item not in gone and item.support not in gone for item in items])
                return Scene(items, solids.select(kept[solids.owners]), view, labelled)
        wanted = max(FEWEST, wanted - 1)


def photograph(scene: Scene, rng: Generator) -> Photo:
    """Render a scene as a depth camera would record it."""
    camera = scene.view.camera @ scene.view.to_cloud
    depth, hit = cast(scene.solids, camera, scene.view.size)
    color, facing = shade(scene.solids, scene.items[0].size, camera, depth, hit, rng)
    extents = find_objects(scene.solids.owners.astype(np.uint8).take(hit))
    spans = [extents[index - 1] for index in scene.labelled]
    boxes_2d = np.array([(u.start, v.start, u.stop, v.stop) for v, u in spans], float)
    return Photo(measure_color(color, rng), measure_depth(depth, facing, rng), boxes_2d)
