"""Coloured clouds, (N, 6) with z up and colours from 0 to 1: as pictures, and to rotate."""

import numpy as np
from matplotlib.colors import to_rgb
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from pimae.io.boxes import box_edges
from pimae.visualization.maps import with_ring
from pimae.visualization.overlays import BOX_COLORS, height_colors

ADDED = to_rgb('#ff8c1a')
_BACKGROUND = '#161b24'
_HEIGHT, _WIDTH = 360, 480
_MAX_POINTS = 60_000
# From the right and above, since the camera's own view would hide the depth.
_VIEW = Rotation.from_euler('zx', [-25, 25], degrees=True)
_TO_Y_UP = np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]])
# trimesh's viewer draws a point as one pixel on white.
_VIEWER_STYLE = """<script>
scene.background.set('%s');
scene.onBeforeRender = () => scene.traverse(o => { if (o.isPoints) o.material.size = %d; });
if (camera) render();
</script>"""


def paint(positions: np.ndarray, colors: ArrayLike | None = None) -> np.ndarray:
    """``positions`` (N, 3) in one colour, in one each, or else coloured by height."""
    colors = height_colors(positions) if colors is None else colors
    return np.hstack([positions, np.broadcast_to(colors, positions.shape)])


def outlines(boxes: np.ndarray) -> np.ndarray:
    """Points along the edges of (T, 7) boxes, in the colours that they have on an image."""
    along, parts = np.linspace(0, 1, 150)[:, None], [np.empty((0, 6))]
    for index, box in enumerate(boxes):
        start, end = box_edges(box).swapaxes(0, 1)[:, :, None]
        color = to_rgb(BOX_COLORS[index % len(BOX_COLORS)])
        parts.append(paint((start + along * (end - start)).reshape(-1, 3), color))
    return np.vstack(parts)


def thin(cloud: np.ndarray) -> np.ndarray:
    """As many of the finite points as a picture can show."""
    cloud = cloud[:: len(cloud) // _MAX_POINTS + 1]
    return cloud[np.isfinite(cloud).all(1)]


def draw_cloud(
    cloud: np.ndarray, framed: np.ndarray | None = None, ring: np.ndarray | None = None
) -> np.ndarray:
    """A (360, 480, 3) picture of a cloud.

    Args:
        framed: The cloud that the view fits, so that several pictures can share one.
        ring: (3,) a place to mark.
    """
    cloud, framed = thin(cloud), thin(cloud if framed is None else framed)
    canvas = np.tile(np.uint8(np.multiply(to_rgb(_BACKGROUND), 255)), (_HEIGHT, _WIDTH, 1))
    if not len(framed):
        return canvas
    low, high = np.percentile(_VIEW.apply(framed[:, :3])[:, ::2], (0.2, 99.8), axis=0)
    scale = 0.92 * min((_WIDTH, _HEIGHT) / (high - low + 1e-9))

    def pixels(seen: np.ndarray) -> np.ndarray:
        return (seen[..., ::2] - (low + high) / 2) * (scale, -scale) + (_WIDTH / 2, _HEIGHT / 2)

    seen, side = _VIEW.apply(cloud[:, :3]), _point_side(len(framed))
    at = pixels(seen) - side / 2
    inside = np.flatnonzero(((at >= 0) & (at < (_WIDTH - side, _HEIGHT - side))).all(1))
    order = inside[np.argsort(-seen[inside, 1], kind='stable')]  # Nearer points are written later.
    down, right = np.indices((side, side)).reshape(2, -1)
    columns, rows = at[order].astype(int).T[..., None]
    canvas[rows + down, columns + right] = 255 * cloud[order, None, 3:].clip(0, 1)
    if ring is None:
        return canvas
    return with_ring(canvas, pixels(_VIEW.apply(ring)) / (_WIDTH, _HEIGHT))


def rotatable_cloud(cloud: np.ndarray) -> str:
    """An HTML document with three.js inside it, as trimesh bundles it, for ``Section.viewer``."""
    import trimesh  # Slow to import.
    from trimesh.viewer.notebook import scene_to_html

    cloud = thin(cloud)
    low, high = np.percentile(cloud[:, :3], (0.2, 99.8), axis=0)
    positions = (cloud[:, :3] - (low + high) / 2) / (np.linalg.norm(high - low) + 1e-9)
    near = (np.abs(positions) < 0.6).all(1)  # The view turns about the middle of all that it holds.
    colors = np.uint8(255 * cloud[near, 3:].clip(0, 1))
    scene = trimesh.Scene(trimesh.PointCloud(positions[near] @ _TO_Y_UP.T, colors))
    pose = np.eye(4)
    pose[:3, :3] = _TO_Y_UP @ _VIEW.inv().as_matrix() @ _TO_Y_UP.T
    pose[:3, 3] = 0.95 * pose[:3, 2]
    scene.set_camera(fov=(60, 45))
    scene.camera_transform = pose
    return scene_to_html(scene) + _VIEWER_STYLE % (_BACKGROUND, _point_side(len(cloud)) + 1)


def _point_side(count: int) -> int:
    return 2 if count > 5000 else 3
