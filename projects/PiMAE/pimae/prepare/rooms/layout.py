"""Furnishing a room. Its frame has the origin in a corner of the floor, and z up."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.random import Generator

from pimae.prepare.rooms.furniture import KINDS, LABELLED, Part, draw_size
from pimae.prepare.rooms.raycast import Solids

# The range of the walls' lengths in metres, and what is brought in, in this order.
STYLES = {
    'bedroom': ((3.8, 5.8), 'bed dresser desk bookshelf dresser chair cupboard'),
    'lounge': ((4.0, 6.2), 'sofa sofa table bookshelf sofa night_stand dresser chair'),
    'office': ((3.8, 6.2), 'desk desk table bookshelf bookshelf desk sofa cupboard'),
    'dining': ((4.0, 6.2), 'table table dresser bookshelf sofa chair cupboard'),
    'bathroom': ((3.0, 4.4), 'bathtub toilet basin dresser toilet night_stand chair'),
}
_ON_FLOOR = ('carton', 'carton', 'bin', 'beanbag', 'floor_lamp', 'plant')
_ON_TOP = ('lamp', 'screen', 'books', 'books', 'bottle')
_ON_WALL = ('picture', 'picture', 'window', 'door')
_FLAT_TOPPED = ('table', 'desk', 'dresser', 'night_stand')
_WALL_GAP = 0.04  # room for what hangs on the wall


@dataclass(eq=False)
class Item:
    """An object: the centre of its base, its size, the direction it faces, and what it is on."""

    kind: str
    x: float
    y: float
    size: np.ndarray
    yaw: float
    z: float = 0.0
    support: 'Item | None' = None

    @cached_property
    def radius(self) -> float:
        """That of the circle around the footprint."""
        return math.hypot(self.size[0], self.size[1]) / 2

    def offset(self, ahead: float, left: float) -> tuple[float, float]:
        """The point of the floor that far from the centre, along the item's own axes."""
        cos, sin = math.cos(self.yaw), math.sin(self.yaw)
        return self.x + ahead * cos - left * sin, self.y + ahead * sin + left * cos

    def reach(self, angle: float) -> float:
        """Half the width of the footprint along a direction."""
        turn = angle - self.yaw
        return (self.size[0] * abs(math.cos(turn)) + self.size[1] * abs(math.sin(turn))) / 2

    def touches(self, other: 'Item') -> bool:
        """Whether no side of either footprint separates the two."""
        dx, dy = other.x - self.x, other.y - self.y
        if math.hypot(dx, dy) > self.radius + other.radius:
            return False
        return all(
            abs(dx * math.cos(angle) + dy * math.sin(angle))
            < self.reach(angle) + other.reach(angle)
            for angle in (self.yaw, self.yaw + math.pi / 2, other.yaw, other.yaw + math.pi / 2)
        )


@dataclass
class Room:
    """A room's (3,) size, what stands on its floor, and everything else in it."""

    size: np.ndarray
    standing: list[Item] = field(default_factory=list)
    decor: list[Item] = field(default_factory=list)

    def items(self) -> list[Item]:
        """The room itself, then everything in it."""
        shell = Item('room', self.size[0] / 2, self.size[1] / 2, self.size, 0.0)
        return [shell, *self.standing, *self.decor]

    def holds(self, item: Item, gap: float = _WALL_GAP) -> bool:
        """Whether the item is within the walls."""
        dx, dy = item.reach(0) + gap, item.reach(math.pi / 2) + gap
        return dx <= item.x <= self.size[0] - dx and dy <= item.y <= self.size[1] - dy

    def fits(self, item: Item) -> bool:
        """Whether the item can stand where it is."""
        return self.holds(item) and not any(item.touches(other) for other in self.standing)


def furnish(style: str, rng: Generator) -> Room:
    """Draw a room of one of ``STYLES``."""
    (shortest, longest), kinds = STYLES[style]
    room = Room(rng.uniform((shortest, shortest, 2.5), (longest, longest, 3.1)))
    for index, kind in enumerate(kinds.split()):
        if index < 2 or rng.random() < 0.75:
            _bring_in(room, kind, rng)
    for kind in rng.choice(_ON_FLOOR, rng.integers(3, 8)):
        _bring_in(room, str(kind), rng)
    for item in room.standing:
        if item.kind in _FLAT_TOPPED:
            room.decor += _clutter(item, rng)
    room.decor += _hangings(room, rng)
    rug = _anywhere(room, 'rug', draw_size('rug', rng), rng)
    if room.holds(rug):
        room.decor.append(rug)
    return room


def _anywhere(room: Room, kind: str, size: np.ndarray, rng: Generator) -> Item:
    x, y = rng.uniform(0.1, 0.9, 2) * room.size[:2]
    return Item(kind, x, y, size, rng.uniform(-math.pi, math.pi))


def _at_wall(room: Room, kind: str, size: np.ndarray, gap: float, rng: Generator) -> Item:
    wall, along, out = rng.integers(4), rng.random(), size[0] / 2 + gap
    width, length = room.size[:2]
    x = (out, along * width, width - out, along * width)[wall]
    y = (along * length, out, along * length, length - out)[wall]
    return Item(kind, x, y, size, wall * math.pi / 2)


def _bring_in(room: Room, kind: str, rng: Generator) -> None:
    size = draw_size(kind, rng)
    loose = rng.random() < {'table': 0.9, 'chair': 0.7}.get(kind, 0.2 if kind in LABELLED else 0.4)
    for _ in range(12):
        if loose:
            item = _anywhere(room, kind, size, rng)
        else:
            item = _at_wall(room, kind, size, _WALL_GAP + rng.uniform(0.01, 0.15), rng)
            item.yaw += rng.normal(0, 0.04)
        if room.fits(item):
            room.standing.append(item)
            for companion in _companions(item, rng):
                if room.fits(companion):
                    room.standing.append(companion)
            return


def _companions(item: Item, rng: Generator) -> list[Item]:
    """Night stands beside a bed, and chairs pulled up to a desk or a table."""
    length, width = item.size[:2]
    found = []
    for side in {'bed': (1, -1), 'desk': (0,), 'table': (0, 0, 1, 2, 2, 3)}.get(item.kind, ()):
        if rng.random() < (0.4 if item.kind == 'table' else 0.2):
            continue
        kind = 'night_stand' if item.kind == 'bed' else 'chair'
        size = draw_size(kind, rng)
        if kind == 'night_stand':
            ahead, left = (size[0] - length) / 2 + 0.05, side * ((width + size[1]) / 2 + 0.06)
            found.append(Item(kind, *item.offset(ahead, left), size, item.yaw))
            continue
        outward = item.yaw + side * math.pi / 2
        chair = Item(kind, 0, 0, size, outward + math.pi + rng.normal(0, 0.35))
        out = item.reach(outward) + chair.reach(outward) + rng.uniform(0.005, 0.15)
        along = rng.uniform(-0.7, 0.7) * item.reach(outward + math.pi / 2)
        chair.x, chair.y = Item(kind, item.x, item.y, size, outward).offset(out, along)
        found.append(chair)
    return found


def _clutter(support: Item, rng: Generator) -> list[Item]:
    placed: list[Item] = []
    for kind in rng.choice(_ON_TOP, rng.integers(0, 5)):
        yaw = support.yaw + rng.normal(0, 0.4)
        item = Item(str(kind), 0, 0, draw_size(kind, rng), yaw, support.size[2], support)
        reach = item.reach(support.yaw), item.reach(support.yaw + math.pi / 2)
        play = support.size[:2] / 2 - reach
        item.x, item.y = support.offset(*rng.uniform(-0.8, 0.8, 2) * play)
        if play.min() > 0 and not any(item.touches(other) for other in placed):
            placed.append(item)
    return placed


def _hangings(room: Room, rng: Generator) -> list[Item]:
    placed: list[Item] = []
    for kind in rng.choice(_ON_WALL, rng.integers(4, 10)):
        item = _at_wall(room, str(kind), draw_size(kind, rng), 0.001, rng)
        item.z = 0.0 if kind == 'door' else rng.uniform(0.85, 1.25)
        if room.holds(item, gap=0) and not any(item.touches(other) for other in placed):
            placed.append(item)
    return placed


# Floor, ceiling and walls, as a design that lies just outside the room's own cube.
_BEFORE, _ACROSS, _BEYOND = (-0.1, 0.0), (-0.1, 1.1), (1.0, 1.1)
_SHELL = [
    Part(_ACROSS, _ACROSS, _BEFORE, 0),
    Part(_ACROSS, _ACROSS, _BEYOND, 1),
    Part(_BEFORE, _ACROSS, _ACROSS, 2),
    Part(_BEYOND, _ACROSS, _ACROSS, 2),
    Part(_ACROSS, _BEFORE, _ACROSS, 2),
    Part(_ACROSS, _BEYOND, _ACROSS, 3),
]


def build(items: list[Item], rng: Generator) -> Solids:
    """Design each of a room's items, which the solids' owners then index."""
    designs = [_SHELL] + [KINDS[item.kind].design(rng) for item in items[1:]]
    owners = np.repeat(np.arange(len(items)), [len(design) for design in designs])
    parts = np.array([(*p.x, *p.y, *p.z, p.tone, p.shape) for design in designs for p in design])
    places = np.array([(item.x, item.y, item.z, item.yaw, *item.size) for item in items])[owners]
    low, high, yaw, size = parts[:, 0:6:2], parts[:, 1:6:2], places[:, 3], places[:, 4:]

    turns = np.tile(np.eye(3), (len(parts), 1, 1))
    turns[:, 0, 0] = turns[:, 1, 1] = np.cos(yaw)
    turns[:, 1, 0], turns[:, 0, 1] = np.sin(yaw), -np.sin(yaw)
    centres = ((low + high) / 2 - (0.5, 0.5, 0)) * size
    poses = np.tile(np.eye(4), (len(parts), 1, 1))
    poses[:, :3, :3] = turns * ((high - low) / 2 * size)[:, None]
    poses[:, :3, 3] = places[:, :3] + np.einsum('pij,pj->pi', turns, centres)
    return Solids(parts[:, 7].astype(np.int64), poses, owners, parts[:, 6].astype(np.int64))
