"""Which way is up, and the rotation that makes it z. Vectors are in the optical frame."""

import numpy as np

IMAGE_UP = np.array([0.0, -1.0, 0.0])
_CELLS = 28
# A wall ahead looks like a floor seen from above, so the search is held to these poses.
_MAX_TILT = np.radians(65)
_MAX_ROLL = np.radians(40)
_MIN_SHARE = 0.02


def level_rotation(up: np.ndarray) -> np.ndarray:
    """The (3, 3) rotation from the optical frame to the cloud frame, for a (3,) unit ``up``.

    y is the camera's heading, or the top of the image for a camera that looks straight down.
    """
    heading = np.array([0.0, 0.0, 1.0]) if abs(up[2]) < 0.99 else IMAGE_UP * -np.sign(up[2])
    right = np.cross(heading, up)
    right /= np.linalg.norm(right)
    return np.stack([right, np.cross(up, right), up])


def find_up(points: np.ndarray, image_up: np.ndarray = IMAGE_UP) -> np.ndarray | None:
    """The (3,) unit normal of the floor or of table tops, or ``None`` if none is in view.

    Args:
        points: (N, 3) points of one depth image, in the optical frame, in metres.
        image_up: (3,) the direction in which the picture is upright.
    """
    normals, centres, cells = _surface_patches(points)
    candidates = normals[_is_plausible(normals, image_up)]
    if not len(candidates):
        return None
    # Level surfaces vote for a direction, and so, for less, do the walls that stand along it.
    candidates = candidates[:: len(candidates) // 128 + 1]
    cosines = np.abs(candidates @ normals.T)
    votes = (cosines > np.cos(0.15)).sum(1) + 0.5 * (cosines < np.sin(0.1)).sum(1)
    up = candidates[votes.argmax()]
    for tolerance in (0.25, 0.2, 0.15, 0.12):
        cosines = normals @ up
        level = normals[cosines > np.cos(tolerance)]
        walls = normals[np.abs(cosines) < np.sin(tolerance)]
        axis = np.linalg.eigh(level.T @ level - walls.T @ walls)[1][:, -1]
        up = axis if axis @ up > 0 else -axis
    # Cushions and clutter have upward patches too, but not at one height.
    heights = centres[normals @ up > np.cos(0.2)] @ up
    coplanar = (np.abs(heights[:, None] - heights) < 0.03).sum(1).max(initial=0)
    enough = coplanar >= max(_MIN_SHARE * cells, 4)
    return up if enough and _is_plausible(up, image_up) else None


def _is_plausible(up: np.ndarray, image_up: np.ndarray) -> np.ndarray:
    upright = up @ image_up
    sideways = np.abs(up @ np.cross(image_up, [0, 0, 1]))
    return (upright > np.cos(_MAX_TILT)) & (sideways < np.tan(_MAX_ROLL) * upright)


def _surface_patches(points: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """Fit a plane in each cell of a grid over the view.

    A plane is linear in ``(x/z, y/z, 1/z)``, and depth noise lies along the last of these only.

    Returns:
        The (P, 3) normals, which face the camera, and (P, 3) centres of the flat cells; and the
        number of cells that hold points.
    """
    x, y, z = points.T.astype(np.float64, order='C')
    u, v, w = x / z, y / z, 1 / z
    step = np.sqrt(np.ptp(u) * np.ptp(v)) / _CELLS
    step = max(step, np.ptp(u) / 100, np.ptp(v) / 100, 1e-6)
    cell = ((u - u.min()) / step).astype(int) * 101 + ((v - v.min()) / step).astype(int)
    counts = np.bincount(cell)
    used = counts >= 8

    def mean(values: np.ndarray) -> np.ndarray:
        return np.bincount(cell, values)[used] / counts[used]

    mu, mv, mw = mean(u), mean(v), mean(w)
    uu, uv, vv = mean(u * u) - mu * mu, mean(u * v) - mu * mv, mean(v * v) - mv * mv
    uw, vw, ww = mean(u * w) - mu * mw, mean(v * w) - mv * mw, mean(w * w) - mw * mw
    determinant = uu * vv - uv * uv
    spread = determinant > (step**2 / 12) ** 2 / 10
    determinant[~spread] = 1
    a, b = (uw * vv - vw * uv) / determinant, (vw * uu - uw * uv) / determinant
    flat = spread & (ww - a * uw - b * vw < (0.01 * mw) ** 2)
    normals = -np.column_stack([a, b, mw - a * mu - b * mv])[flat]
    centres = (np.column_stack([mu, mv, np.ones_like(mu)]) / mw[:, None])[flat]
    return normals / np.linalg.norm(normals, axis=1, keepdims=True), centres, int(used.sum())
