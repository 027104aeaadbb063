"""Materials, light and shadows. Nothing here knows an object's class."""

from functools import cache

import numba
import numpy as np
from matplotlib.colors import hsv_to_rgb
from numpy.random import Generator
from scipy.ndimage import gaussian_filter

from pimae.prepare.rooms.furniture import TONES
from pimae.prepare.rooms.raycast import BOX, CYLINDER, Solids, cast, pixel_rays

_TEXELS = 128
_SHADOW_SIZE = 320


@cache
def _textures() -> np.ndarray:
    """(T, 128, 128) tileable patterns in -1..1: mottle, grain, stripes, checks, tiles, planks."""
    rng = np.random.default_rng(0)

    def noise(*sigma: float) -> np.ndarray:
        field = gaussian_filter(rng.normal(size=(_TEXELS, _TEXELS)), sigma, mode='wrap')
        return field / np.abs(field).max()

    row, column = np.indices((_TEXELS, _TEXELS))
    patterns = [
        noise(1.5, 1.5),
        noise(6, 6),
        noise(16, 1),
        np.tanh(8 * noise(5, 5)) * 0.6,
        np.where(column % 32 < 16, 0.6, -0.6),
        np.where((row // 32 + column // 32) % 2, 0.6, -0.6),
        np.where((row % 64 < 4) | (column % 64 < 4), -1, 0.2),
        np.where(column % 32 < 2, -1, 0.7 * noise(20, 1.5)),
    ]
    return np.array([gaussian_filter(p, 0.7, mode='wrap') for p in patterns], np.float32)


def _materials(solids: Solids, rng: Generator) -> np.ndarray:
    """(P, 6) red, green, blue, pattern, its contrast, and texels per metre."""
    shape = (solids.owners.max() + 1, TONES)
    hue = np.where(rng.random(shape) < 0.5, rng.normal(0.08, 0.03, shape) % 1, rng.random(shape))
    hsv = np.stack([hue, rng.beta(1.3, 2.6, shape), rng.uniform(0.25, 1, shape)], -1)
    hsv[0, 1:] = hsv[0, 1:] * (1, 0.5, 0.4) + (0, 0, 0.55)  # pale walls and ceiling
    pattern = rng.integers(len(_textures()), size=shape)
    finish = np.stack([pattern, 0.45 * rng.beta(1.2, 2, shape), rng.uniform(90, 260, shape)], -1)
    finish[0, 1:, 1] *= 0.4
    table = np.concatenate([hsv_to_rgb(hsv), finish], -1)
    table[1:, 1] = np.where(rng.random((shape[0] - 1, 1)) < 0.5, table[1:, 0], table[1:, 1])
    return table[solids.owners, solids.tones].astype(np.float32)


def shade(
    solids: Solids,
    room_size: np.ndarray,
    camera: np.ndarray,
    depth: np.ndarray,
    hit: np.ndarray,
    rng: Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Colour what ``cast`` found, under one ceiling lamp and ambient light.

    Returns:
        (H, W, 3) uint8 RGB, and the (H, W) cosine between each surface's normal and its ray.
    """
    lamp = rng.uniform((0.2, 0.2, 0.95), (0.8, 0.8, 0.97)) * room_size
    centre, focal = (_SHADOW_SIZE - 1) / 2, _SHADOW_SIZE / 6
    down = np.array([(focal, 0, -centre), (0, focal, -centre), (0, 0, -1)])
    lamp_camera = np.column_stack([down, -down @ lamp])
    shadow = cast(solids, lamp_camera, (_SHADOW_SIZE, _SHADOW_SIZE))[0]

    materials = _materials(solids, rng)
    materials[:, :3] *= 255 * rng.uniform(0.75, 1.25) * rng.uniform(0.88, 1.08, 3)
    color, facing = np.empty((*hit.shape, 3), np.uint8), np.empty(hit.shape, np.float32)
    _shade(
        depth,
        hit,
        solids.shapes,
        pixel_rays(solids, camera),
        np.linalg.inv(solids.poses[:, :3, :3]).astype(np.float32),
        np.linalg.norm(solids.poses[:, :3, :3], axis=1).astype(np.float32),
        materials,
        _textures(),
        np.linalg.inv(np.vstack([camera, (0, 0, 0, 1)])).astype(np.float32),
        np.array([*lamp, rng.uniform(0.35, 0.6)], np.float32),
        shadow,
        color,
        facing,
    )
    return color, facing


@numba.njit(cache=True, nogil=True, error_model='numpy', fastmath=True)
def _shade(
    depth: np.ndarray,
    hit: np.ndarray,
    shapes: np.ndarray,
    rays: np.ndarray,
    to_cube: np.ndarray,
    half_sizes: np.ndarray,
    materials: np.ndarray,
    textures: np.ndarray,
    to_room: np.ndarray,
    light: np.ndarray,
    shadow: np.ndarray,
    color: np.ndarray,
    facing: np.ndarray,
) -> None:
    f = np.float32
    last = f(_SHADOW_SIZE - 1)
    for v in range(hit.shape[0]):
        for u in range(hit.shape[1]):
            s, d, fu, fv = np.uint32(hit[v, u]), depth[v, u], f(u), f(v)
            x = (rays[s, 0, 0] * fu + rays[s, 0, 1] * fv + rays[s, 0, 2]) * d + rays[s, 0, 3]
            y = (rays[s, 1, 0] * fu + rays[s, 1, 1] * fv + rays[s, 1, 2]) * d + rays[s, 1, 3]
            z = (rays[s, 2, 0] * fu + rays[s, 2, 1] * fv + rays[s, 2, 2]) * d + rays[s, 2, 3]

            # The pattern is laid along the two axes other than the nearest face's.
            hx, hy, hz = half_sizes[s, 0], half_sizes[s, 1], half_sizes[s, 2]
            on_top = z * z > (x * x + y * y if shapes[s] == CYLINDER else max(x * x, y * y))
            if on_top:
                a, b, mx, my, mz = x * hx, y * hy, f(0), f(0), z
            elif abs(x) > abs(y):
                a, b, mx, my, mz = z * hz, y * hy, x, f(0), f(0)
            else:
                a, b, mx, my, mz = z * hz, x * hx, f(0), y, f(0)
            if shapes[s] != BOX and not (shapes[s] == CYLINDER and on_top):
                mx, my, mz = x, y, f(0) if shapes[s] == CYLINDER else z
            nx = to_cube[s, 0, 0] * mx + to_cube[s, 1, 0] * my
            ny = to_cube[s, 0, 1] * mx + to_cube[s, 1, 1] * my
            nz = to_cube[s, 2, 2] * mz
            unit = f(1) / np.sqrt(nx * nx + ny * ny + nz * nz)
            nx, ny, nz = nx * unit, ny * unit, nz * unit

            rx = to_room[0, 0] * fu + to_room[0, 1] * fv + to_room[0, 2]
            ry = to_room[1, 0] * fu + to_room[1, 1] * fv + to_room[1, 2]
            rz = to_room[2, 0] * fu + to_room[2, 1] * fv + to_room[2, 2]
            cosine = abs(nx * rx + ny * ry + nz * rz) / np.sqrt(rx * rx + ry * ry + rz * rz)
            facing[v, u] = cosine

            # Stepping off the surface keeps it out of its own shadow.
            lx = light[0] - (rx * d + to_room[0, 3] + f(0.05) * nx)
            ly = light[1] - (ry * d + to_room[1, 3] + f(0.05) * ny)
            lz = light[2] - (rz * d + to_room[2, 3] + f(0.05) * nz)
            squared = lx * lx + ly * ly + lz * lz
            direct = (nx * lx + ny * ly + nz * lz) / (np.sqrt(squared) * (f(1) + f(0.07) * squared))
            if direct > 0 and max(abs(lx), abs(ly)) < f(2.95) * lz:
                su = last / f(2) - f(_SHADOW_SIZE / 6) * lx / lz
                sv = last / f(2) - f(_SHADOW_SIZE / 6) * ly / lz
                i, j = np.uint32(sv), np.uint32(su)
                wu, wv = su - f(j), sv - f(i)
                upper = f(shadow[i, j] > lz) * (f(1) - wu) + f(shadow[i, j + 1] > lz) * wu
                lower = f(shadow[i + 1, j] > lz) * (f(1) - wu) + f(shadow[i + 1, j + 1] > lz) * wu
                direct *= upper * (f(1) - wv) + lower * wv
            ambient = light[3] * (f(0.8) + f(0.3) * cosine + f(0.15) * nz + f(0.12) * nx)

            row = np.uint32(a * materials[s, 5] + f(4096)) % _TEXELS
            column = np.uint32(b * materials[s, 5] + f(4096)) % _TEXELS
            pattern = f(1) + materials[s, 4] * textures[np.uint32(materials[s, 3]), row, column]
            level = pattern * (ambient + f(0.8) * max(direct, f(0)))
            for channel in range(3):
                color[v, u, channel] = min(materials[s, channel] * level, f(255))
