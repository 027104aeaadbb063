"""From a user's labels to upright boxes in the cloud frame, and their outlines in the image."""

import numpy as np

from pimae.errors import UserError
from pimae.io.boxes import box_edges, project_edges

_MAX_LEAN = 10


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
    ends = project_edges(box_edges(box), camera).reshape(-1, 2)
    if not len(ends):
        return None
    pixels = (ends + 0.5).clip(0, (width, height))
    low, high = pixels.min(0), pixels.max(0)
    return np.concatenate([low, high]) if (high > low).all() else None
