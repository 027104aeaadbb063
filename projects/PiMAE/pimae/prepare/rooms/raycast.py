"""Exact ray casting of boxes, upright cylinders and ellipsoids."""

from typing import NamedTuple

import numba
import numpy as np

BOX, CYLINDER, ELLIPSOID = range(3)
_CORNERS = np.array([(x, y, z, 1.0) for x in (-1, 1) for y in (-1, 1) for z in (-1, 1)]).T
_FAR = np.float32(1e9)


class Solids(NamedTuple):
    """P solids, each the image of a shape that fills the cube from -1 to 1.

    Attributes:
        shapes: (P,) ``BOX``, ``CYLINDER`` or ``ELLIPSOID``.
        poses: (P, 4, 4) maps from that cube to the room.
        owners: (P,) the object that each belongs to.
        tones: (P,) which of its object's materials each has.
    """

    shapes: np.ndarray
    poses: np.ndarray
    owners: np.ndarray
    tones: np.ndarray

    def select(self, keep: np.ndarray) -> 'Solids':
        """The solids where the (P,) mask ``keep`` is set."""
        return Solids(*(field[keep] for field in self))


def pixel_rays(solids: Solids, camera: np.ndarray) -> np.ndarray:
    """(P, 3, 4) maps from (u d, v d, d, 1) to each solid's own cube."""
    to_pixels = np.vstack([camera, (0, 0, 0, 1)]) @ solids.poses
    return np.linalg.inv(to_pixels)[:, :3].astype(np.float32)


def cast(
    solids: Solids, camera: np.ndarray, size: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """Find the first solid behind every pixel centre.

    Args:
        solids: The scene; the camera must be outside all of them.
        camera: (3, 4) matrix from the room to (u d, v d, d).
        size: Height and width.

    Returns:
        (H, W) float32 depth d, and (H, W) int32 index of the solid, -1 where there is none.
    """
    depth, hit = np.full(size, _FAR, np.float32), np.full(size, -1, np.int32)
    windows = _windows(camera @ solids.poses @ _CORNERS, size)
    _cast(solids.shapes, pixel_rays(solids, camera), windows, depth, hit)
    return depth, hit


def _windows(corners: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """(P, 4) pixel ranges u0, v0, u1, v1 that hold the solids with (P, 3, 8) projected corners."""
    limit = np.array(size[::-1])
    scaled, depth = corners[:, :2], corners[:, 2:]
    pixels = scaled / np.maximum(depth, 1e-6)
    low, high = pixels.min(2), pixels.max(2) + 1
    # A solid that reaches behind the camera can show anywhere, unless it is wholly to one side.
    behind = depth.min(2) < 1e-6
    aside = (scaled < 0).all(2) | (scaled > limit[:, None] * depth).all(2) | (depth <= 0).all(2)
    low, high = np.where(behind, 0, low), np.where(behind, limit, high)
    return np.hstack([low.clip(0, limit), (high * ~aside).clip(0, limit)]).astype(np.uint32)


@numba.njit(cache=True, nogil=True, error_model='numpy', fastmath={'nnan', 'nsz', 'contract'})
def _cast(
    shapes: np.ndarray, rays: np.ndarray, windows: np.ndarray, depth: np.ndarray, hit: np.ndarray
) -> None:
    # Unsigned columns, float32 constants and no branch that depends on the pixel: it vectorises.
    zero, one, tiny = np.float32(0), np.float32(1), np.float32(1e-12)
    for solid in range(len(shapes)):
        ray, shape = rays[solid], shapes[solid]
        ox, oy, oz = ray[0, 3], ray[1, 3], ray[2, 3]
        ux, uy, uz = ray[0, 0], ray[1, 0], ray[2, 0]
        round_z = one if shape == ELLIPSOID else zero
        for v in range(windows[solid, 1], windows[solid, 3]):
            vx = ray[0, 1] * np.float32(v) + ray[0, 2]
            vy = ray[1, 1] * np.float32(v) + ray[1, 2]
            vz = ray[2, 1] * np.float32(v) + ray[2, 2]
            depths, hits = depth[v], hit[v]
            for u in range(windows[solid, 0], windows[solid, 2]):
                column = np.float32(np.int32(u))
                dx, dy, dz = ux * column + vx, uy * column + vy, uz * column + vz
                sz = one / (dz if abs(dz) > tiny else tiny)
                enter, leave = -oz * sz - abs(sz), -oz * sz + abs(sz)
                if shape == BOX:
                    sx = one / (dx if abs(dx) > tiny else tiny)
                    sy = one / (dy if abs(dy) > tiny else tiny)
                    enter = max(enter, max(-ox * sx - abs(sx), -oy * sy - abs(sy)))
                    leave = min(leave, min(-ox * sx + abs(sx), -oy * sy + abs(sy)))
                else:
                    # Solved about the ray's closest approach, which float32 keeps precise.
                    scale = one / (dx * dx + dy * dy + round_z * dz * dz + tiny)
                    middle = -(ox * dx + oy * dy + round_z * oz * dz) * scale
                    x, y, z = ox + middle * dx, oy + middle * dy, oz + middle * dz
                    inside = one - x * x - y * y - round_z * z * z
                    half = np.sqrt(max(inside, zero) * scale)
                    enter, leave = max(enter, middle - half), min(leave, middle + half)
                nearer = (enter > zero) & (enter < leave) & (enter < depths[u])
                depths[u] = enter if nearer else depths[u]
                hits[u] = np.int32(solid) if nearer else hits[u]
