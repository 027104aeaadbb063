"""The camera model, and the only conversions to and from it.

A *camera* is a (3, 4) matrix from cloud points (metres; x right, y forward, z up) to
``(u d, v d, d)``, where ``(u, v)`` are 0-based pixel centres and ``d`` is the depth along the
optical axis. The *optical frame* is the sensor's own: x right, y down, z forward.
"""

import numpy as np
from numpy.typing import ArrayLike

# Rotates optical-frame vectors into the cloud frame of a camera that is held level.
OPTICAL_TO_CLOUD = np.array([[1.0, 0.0, 0.0], [0.0, 0.0, 1.0], [0.0, -1.0, 0.0]])
_TO_ONE_BASED = np.array([[1.0, 0.0, 1.0], [0.0, 1.0, 1.0], [0.0, 0.0, 1.0]])


def intrinsic_matrix(fx: float, fy: float, cx: float, cy: float) -> np.ndarray:
    """The (3, 3) pinhole matrix K."""
    return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]], dtype=np.float64)


def make_camera(intrinsics: ArrayLike, rotation: ArrayLike = OPTICAL_TO_CLOUD) -> np.ndarray:
    """The (3, 4) camera at the cloud's origin.

    Args:
        intrinsics: (3, 3) K, in 0-based pixels.
        rotation: (3, 3), from the optical frame to the cloud frame.
    """
    return np.column_stack([np.asarray(intrinsics) @ np.asarray(rotation).T, np.zeros(3)])


def camera_from_depth2img(depth2img: ArrayLike) -> np.ndarray:
    """The (3, 4) camera for an info file's (3, 3) matrix, which yields 1-based pixels."""
    return np.column_stack([np.linalg.solve(_TO_ONE_BASED, np.asarray(depth2img)), np.zeros(3)])


def depth2img_from_camera(camera: np.ndarray) -> np.ndarray:
    """The (3, 3), 1-based matrix of an info file, for a (3, 4) camera at the cloud's origin."""
    if not np.allclose(camera[:, 3], 0, atol=1e-6):
        raise ValueError('depth2img holds no translation: put the origin at the camera')
    return _TO_ONE_BASED @ camera[:, :3]


def back_project(pixels: np.ndarray, depth: np.ndarray, camera: np.ndarray) -> np.ndarray:
    """The (N, 3) cloud points seen at (N, 2) pixels ``(u, v)`` with (N,) depths in metres."""
    scaled = np.stack([pixels[:, 0] * depth, pixels[:, 1] * depth, depth]) - camera[:, 3:]
    # einsum rather than BLAS, whose threads cost more than a 3x3 product does.
    return np.einsum('ij,jn->in', np.linalg.inv(camera[:, :3]), scaled).T
