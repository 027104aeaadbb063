"""The edges of boxes, in the cloud and in the image."""

import itertools

import numpy as np

_NEAR = 0.01
_SIGNS = np.array(list(itertools.product((-0.5, 0.5), repeat=3)))
_EDGES = np.array([(i, i | bit) for i in range(8) for bit in (1, 2, 4) if not i & bit])


def box_edges(box: np.ndarray) -> np.ndarray:
    """The (12, 2, 3) ends of the edges of a (7,) box: gravity centre, full sizes and yaw."""
    cos, sin = np.cos(box[6]), np.sin(box[6])
    corners = (_SIGNS * box[3:6]) @ [[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]] + box[:3]
    return corners[_EDGES]


def project_edges(edges: np.ndarray, camera: np.ndarray) -> np.ndarray:
    """The (F, 2, 2) pixels at the ends of what lies in front of the camera, of (E, 2, 3) edges."""
    seen = edges @ camera[:, :3].T + camera[:, 3]
    seen = seen[(seen[..., 2] >= _NEAR).any(1)]
    # An end behind the camera would land on the wrong side: cut its edge just before it.
    edge, end = np.nonzero(seen[..., 2] < _NEAR)
    behind, ahead = seen[edge, end], seen[edge, 1 - end]
    share = (_NEAR - behind[:, 2:]) / (ahead[:, 2:] - behind[:, 2:])
    seen[edge, end] = behind + share * (ahead - behind)
    return seen[..., :2] / seen[..., 2:]
