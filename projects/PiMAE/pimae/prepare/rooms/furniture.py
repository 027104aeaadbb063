"""What each kind of object is built from.

A design is a list of parts inside the unit cube: x runs from the back (0) to the front (1), y from
side to side and z up. The parts of a labelled class touch all six faces, so its box is exact.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from pimae.prepare.rooms.raycast import BOX, CYLINDER, ELLIPSOID

TONES = 4  # materials per object
_Span = tuple[float, float]
_ALL = (0.0, 1.0)


class Part(NamedTuple):
    """A solid that fills three spans of the unit cube, in one of its object's materials."""

    x: _Span = _ALL
    y: _Span = _ALL
    z: _Span = _ALL
    tone: int = 0
    shape: int = BOX


def _inset(margin: float) -> _Span:
    return margin, 1 - margin


def _pair(part: Part) -> list[Part]:
    return [part, part._replace(y=(1 - part.y[1], 1 - part.y[0]))]


def _legs(x: _Span, y: _Span, top: float, shape: int = BOX) -> list[Part]:
    leg = Part(x, y, (0, top), 1, shape)
    return _pair(leg) + _pair(leg._replace(x=(1 - x[1], 1 - x[0])))


def _split(span: _Span, count: int, gap: float) -> list[_Span]:
    step = (span[1] - span[0]) / count
    return [(span[0] + i * step + gap, span[0] + (i + 1) * step - gap) for i in range(count)]


def _drawers(rows: list[_Span], columns: list[_Span]) -> list[Part]:
    parts = []
    for z in rows:
        for y in columns:
            mid_y, mid_z = sum(y) / 2, sum(z) / 2
            handle = Part((0.95, 1), (mid_y - 0.06, mid_y + 0.06), (mid_z - 0.01, mid_z + 0.01), 2)
            parts += [Part((0.9, 0.95), y, z, 1), handle]
    return parts


def _bed(rng: Generator) -> list[Part]:
    top = rng.uniform(0.48, 0.62)
    parts = [
        Part(x=(0, 0.04)),
        Part(x=(0.04, 1), z=(0.12, 0.3)),
        Part((0.04, 0.97), _inset(0.02), (0.3, top), 1),
        Part((rng.uniform(0.27, 0.6), 0.975), _inset(0.01), (0.3, top + 0.03), 2),
        *_legs((0.02, 0.06), (0.02, 0.07), 0.12),
    ]
    for y in _split(_inset(0.04), rng.integers(1, 3), 0.03):
        parts.append(Part((0.05, 0.26), y, (top - 0.06, top + 0.15), 3, ELLIPSOID))
    if rng.random() < 0.3:
        parts.append(Part(x=(0.975, 1), z=(0.3, top + 0.12)))
    return parts


def _table(rng: Generator) -> list[Part]:
    under = rng.uniform(0.92, 0.96)
    if rng.random() < 0.3:
        return [
            Part(z=(under, 1), shape=rng.choice((BOX, CYLINDER))),
            Part(_inset(0.43), _inset(0.46), (0.04, under), 1, CYLINDER),
            Part(_inset(0.2), _inset(0.3), (0, 0.04), 1, CYLINDER),
        ]
    edge = rng.uniform(0.02, 0.08)
    return [
        Part(z=(under, 1)),
        Part(_inset(edge + 0.02), _inset(edge + 0.01), (under - rng.uniform(0.02, 0.1), under), 1),
        *_legs((edge, edge + 0.08), (edge, edge + 0.05), under, rng.choice((BOX, CYLINDER))),
    ]


def _sofa(rng: Generator) -> list[Part]:
    arm, seat, back = rng.uniform(0.06, 0.12), rng.uniform(0.46, 0.56), rng.uniform(0.16, 0.24)
    parts = [
        Part((0, back), _inset(arm), (0.08, 1)),
        Part((back, 0.96), _inset(arm), (0.08, 0.33)),
        *_pair(Part(y=(0, arm), z=(0.08, rng.uniform(0.65, 0.82)))),
        *_legs((0.03, 0.1), (0.02, 0.05), 0.08),
    ]
    for y in _split(_inset(arm), rng.integers(2, 4), 0.005):
        parts.append(Part((back, 1), y, (0.33, seat), 2))
        parts.append(Part((back - 0.12, back + 0.2), y, (seat - 0.05, 0.98), 2, ELLIPSOID))
    return parts


def _chair(rng: Generator) -> list[Part]:
    seat = rng.uniform(0.48, 0.58)
    parts = [Part(z=(seat - 0.06, seat)), Part(x=(0, 0.08), z=(rng.uniform(seat, 0.8), 1))]
    if rng.random() < 0.25:  # on a column and four feet
        parts += [
            Part(_inset(0.44), _inset(0.44), (0.05, seat - 0.06), 1, CYLINDER),
            Part(_inset(0.03), _inset(0.45), (0, 0.07), 1),
            Part(_inset(0.45), _inset(0.03), (0, 0.07), 1),
            Part((0.01, 0.07), _inset(0.4), (seat, 0.85), 1),
        ]
    else:
        parts += _legs((0.01, 0.09), (0.01, 0.09), seat - 0.06, rng.choice((BOX, CYLINDER)))
        for y in _split(_ALL, count := rng.integers(2, 5), 0.5 / count - 0.04):
            parts.append(Part((0.01, 0.07), y, (seat, 0.85), 1))
    if rng.random() < 0.3:
        parts += _pair(Part((0.08, 0.85), (0, 0.09), (seat + 0.22, seat + 0.26), 1))
        parts += _pair(Part((0.74, 0.82), (0.01, 0.08), (seat, seat + 0.22), 1))
    return parts


def _toilet(rng: Generator) -> list[Part]:
    tank, seat = rng.uniform(0.26, 0.34), rng.uniform(0.5, 0.58)
    parts = [
        Part((0, tank), _ALL, (0.95, 1)),
        Part((0.01, tank - 0.02), _inset(0.03), (seat - 0.05, 0.95)),
        Part((0.05, 0.5), _inset(0.25), (0.25, seat - 0.05)),
        Part((0.15, 0.82), _inset(0.24), (0, 0.35), 0, CYLINDER),
        Part((tank, 0.98), _inset(0.1), (0.16, seat), 0, ELLIPSOID),
        Part((tank, 1), _inset(0.08), (seat - 0.15, seat), 1, CYLINDER),
    ]
    if rng.random() < 0.4:  # the lid is up
        parts.append(Part((tank - 0.02, tank + 0.05), _inset(0.1), (seat, 0.99), 1, ELLIPSOID))
    return parts


def _desk(rng: Generator) -> list[Part]:
    width = rng.uniform(0.24, 0.34)
    sides = [(0.01, width), (1 - width, 0.99)]
    parts = [Part(z=(0.95, 1)), Part((0.03, 0.06), _inset(0.02), (rng.uniform(0.2, 0.6), 0.95))]
    parts += _pair(Part((0.02, 0.9), (0, 0.025), (0, 0.95)))
    for y in sides if rng.random() < 0.3 else [sides[rng.integers(2)]]:
        parts.append(Part((0.02, 0.9), y, (0.04, 0.95)))
        parts += _drawers(_split((0.06, 0.94), 3, 0.015), _split(y, 1, 0.015))
    return parts


def _chest(rng: Generator, floor: float, top: float, rows: int, columns: int) -> list[Part]:
    return [
        Part(z=(0.96, 1)),
        Part((0, 0.9), _inset(0.02), (floor, top)),
        *_legs((0.08, 0.18), (0.03, 0.1), floor, rng.choice((BOX, CYLINDER))),
        *_drawers(_split((floor, top), rows, 0.015), _split(_inset(0.03), columns, 0.015)),
    ]


def _dresser(rng: Generator) -> list[Part]:
    return _chest(rng, rng.uniform(0.03, 0.1), 0.96, rng.integers(3, 6), rng.integers(1, 3))


def _night_stand(rng: Generator) -> list[Part]:
    floor = rng.uniform(0.05, 0.6)
    return _chest(rng, floor, 0.96, 1 if floor > 0.35 else 2, 1)


def _bookshelf(rng: Generator) -> list[Part]:
    parts = [Part(x=(0, 0.04)), Part(z=(0.98, 1)), *_pair(Part(y=(0, 0.025)))]
    for low, high in _split((0, 0.98), rng.integers(3, 6), 0):
        parts.append(Part((0.04, 0.98), _inset(0.025), (low, low + 0.02)))
        for y in _split(_inset(0.03), rng.integers(3, 7), 0.004):
            if rng.random() < 0.6:
                z = (low + 0.02, low + (high - low) * rng.uniform(0.45, 0.9))
                parts.append(Part((0.06, rng.uniform(0.55, 0.92)), y, z, rng.integers(1, TONES)))
    return parts


def _bathtub(rng: Generator) -> list[Part]:
    rim, floor = rng.uniform(0.08, 0.14), rng.choice((0, 0.14))
    return [
        Part(_inset(0.02), _inset(0.01), (floor, floor + 0.15)),
        Part((0, rim), _ALL, (floor, 1)),
        Part((1 - rim, 1), _ALL, (floor, 1)),
        *_pair(Part(_inset(rim), (0, rim), (floor, 1))),
        *_legs((0.05, 0.17), (0.08, 0.15), 0.14, CYLINDER),
        Part(_inset(0.46), (rim, rim + 0.1), (0.85, 0.93), 1),
    ]


def _lamp(rng: Generator) -> list[Part]:
    return [
        Part(_inset(0.15), _inset(0.15), (0, 0.03), 1, CYLINDER),
        Part(_inset(0.44), _inset(0.44), (0, 0.9), 1, CYLINDER),
        Part(z=(rng.uniform(0.55, 0.8), 1), shape=CYLINDER),
    ]


def _plant(rng: Generator) -> list[Part]:
    parts = [
        Part(_inset(0.22), _inset(0.22), (0, 0.28), 1, CYLINDER),
        Part(_inset(0.47), _inset(0.47), (0, 0.7), 2, CYLINDER),
    ]
    for x, y, z in rng.uniform((0, 0, 0.35), (0.45, 0.45, 0.7), (5, 3)):
        parts.append(Part((x, x + 0.55), (y, y + 0.55), (z, z + 0.3), 0, ELLIPSOID))
    return parts


def _cupboard(rng: Generator) -> list[Part]:
    doors = _drawers([_inset(0.02)], _split(_ALL, rng.integers(1, 3), 0.015))
    return [Part(x=(0, 0.9)), *doors]


def _fixed(*parts: Part) -> Callable[[Generator], list[Part]]:
    return lambda _: list(parts)


class Kind(NamedTuple):
    """A design, and its typical length (back to front), width and height in metres."""

    design: Callable[[Generator], list[Part]]
    size: tuple[float, float, float]


# SUN RGB-D's classes in its order, at its mean sizes.
LABELLED = {
    'bed': Kind(_bed, (2.11, 1.62, 0.93)),
    'table': Kind(_table, (0.79, 1.28, 0.72)),
    'sofa': Kind(_sofa, (0.92, 1.87, 0.85)),
    'chair': Kind(_chair, (0.59, 0.55, 0.83)),
    'toilet': Kind(_toilet, (0.70, 0.45, 0.76)),
    'desk': Kind(_desk, (0.70, 1.35, 0.74)),
    'dresser': Kind(_dresser, (0.53, 1.00, 1.17)),
    'night_stand': Kind(_night_stand, (0.50, 0.63, 0.68)),
    'bookshelf': Kind(_bookshelf, (0.40, 1.07, 1.69)),
    'bathtub': Kind(_bathtub, (0.77, 1.40, 0.47)),
}
_BASIN = Part(z=(0.8, 1), shape=CYLINDER), Part((0.1, 0.5), _inset(0.33), (0, 0.8), 0, CYLINDER)
_SCREEN = (
    Part((0.4, 0.6), _ALL, (0.25, 1)),
    Part((0.25, 0.4), _inset(0.44), (0, 0.6), 1),
    Part(_ALL, _inset(0.3), (0, 0.04), 1),
)
_FRAMED = _fixed(Part(x=(0, 0.9)), Part((0.9, 1), _inset(0.07), _inset(0.07), 1))
KINDS = LABELLED | {
    'cupboard': Kind(_cupboard, (0.55, 0.85, 1.75)),
    'basin': Kind(_fixed(*_BASIN), (0.45, 0.55, 0.85)),
    'carton': Kind(_fixed(Part()), (0.42, 0.52, 0.45)),
    'bin': Kind(_fixed(Part(shape=CYLINDER)), (0.32, 0.32, 0.48)),
    'beanbag': Kind(_fixed(Part(shape=ELLIPSOID)), (0.65, 0.65, 0.5)),
    'floor_lamp': Kind(_lamp, (0.36, 0.36, 1.45)),
    'plant': Kind(_plant, (0.55, 0.55, 1.05)),
    'lamp': Kind(_lamp, (0.2, 0.2, 0.4)),
    'screen': Kind(_fixed(*_SCREEN), (0.16, 0.46, 0.38)),
    'books': Kind(_fixed(Part()), (0.2, 0.26, 0.09)),
    'bottle': Kind(_fixed(Part(shape=CYLINDER)), (0.09, 0.09, 0.22)),
    'picture': Kind(_FRAMED, (0.03, 0.75, 0.6)),
    'window': Kind(_FRAMED, (0.03, 1.3, 1.0)),
    'door': Kind(_FRAMED, (0.03, 0.9, 1.9)),
    'rug': Kind(_fixed(Part()), (1.6, 2.1, 0.004)),
}


def draw_size(kind: str, rng: Generator) -> np.ndarray:
    """Length, width and height, each on its own within 25% of the kind's typical one."""
    return KINDS[kind].size * rng.uniform(0.75, 1.25, 3)
