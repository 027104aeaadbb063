"""From a user's labels to upright boxes in the cloud frame, and their outlines in the image."""

import itertools

import numpy as np

from pimae.errors import UserError

_MAX_LEAN = 10
_NEAR = 0.01
_SIGNS = np.array(list(itertools.product((-0.5, 0.5), repeat=3)))
_EDGES = np.array([(i, i | bit) for i in range(8) for bit in (1, 2, 4) if not i & bit])


def upright_box(centre: np.ndarray, edges: np.ndarray, where: str) -> np.ndarray:
    """The (7,) box for a (3,) centre and (3, 3) rows of edge vectors in the cloud frame.

    The edge nearest to vertical is the height, and the first of the other two the length.
    """
    sizes = np.linalg.norm(edges, axis=1)
    verticality = np.abs(edges[:, 2]) / sizes
    height = int(verticality.argmax())
    lean = np.degrees(np.arccos(min(verticality[height], 1)))
    if lean > _MAX_LEAN:
        raise UserError(
            f'{where}: the box leans {lean:.0f} degrees, and detectors need upright ones. '
            'Is --label-frame right?'
        )
    length, width = (axis for axis in range(3) if axis != height)
    yaw = np.arctan2(edges[length, 1], edges[length, 0])
    return np.array([*centre, *sizes[[length, width, height]], yaw])


def image_box(box: np.ndarray, camera: np.ndarray, height: int, width: int) -> np.ndarray | None:
    """The (4,) ``x1, y1, x2, y2`` around a (7,) box's projection, cut to the image.

    Returns ``None`` for a box that is out of view.
    """
    cos, sin = np.cos(box[6]), np.sin(box[6])
    corners = (_SIGNS * box[3:6]) @ [[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]] + box[:3]
    seen = corners @ camera[:, :3].T + camera[:, 3]
    # Corners behind the camera would land on the wrong side: cut their edges just before it.
    start, end = seen[_EDGES.T]
    crossing = (start[:, 2] < _NEAR) != (end[:, 2] < _NEAR)
    start, end = start[crossing], end[crossing]
    cuts = start + (end - start) * (_NEAR - start[:, 2:]) / (end[:, 2:] - start[:, 2:])
    seen = np.concatenate([seen[seen[:, 2] >= _NEAR], cuts])
    if not len(seen):
        return None
    pixels = (seen[:, :2] / seen[:, 2:] + 0.5).clip(0, (width, height))
    low, high = pixels.min(0), pixels.max(0)
    return np.concatenate([low, high]) if (high > low).all() else None
