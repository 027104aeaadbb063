"""A laser scan, and what a camera sees of it."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from pimae.errors import UserError
from pimae.io.meshes import read_vertices
from pimae.io.tanks import Crop

MIN_POINTS = 1000
MAX_POINTS = 8_000_000  # A larger scan is thinned to this; a frame stores only 50,000.
_CHUNK = 500_000
_POINTS_PER_CELL = 8
_CLOSING = np.ones((5, 5), np.uint8)
_SLANT = 6  # A surface may recede by this many cell widths within one cell.


@dataclass(frozen=True)
class Shot:
    """A camera in a scan: ``intrinsics`` (3, 3), optical-to-scan ``pose`` (4, 4), image size."""

    intrinsics: np.ndarray
    pose: np.ndarray
    height: int
    width: int

    def optical(self, points: np.ndarray) -> np.ndarray:
        """Scan points (N, 3) in the optical frame, as (3, N)."""
        pose = self.pose.astype(points.dtype)
        return np.einsum('ji,jn->in', pose[:3, :3], points.T - pose[:3, 3:], order='C')

    def pixels(self, optical: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The (2, N) nearest pixels ``u, v``, and (N,) whether each is on the image."""
        depth = np.where(optical[2] > 1e-6, optical[2], np.nan)
        u, v = np.einsum('ij,jn->in', self.intrinsics[:2].astype(depth.dtype), optical) / depth
        pixels = np.rint([u, v])
        inside = (pixels >= 0).all(0) & (pixels[0] < self.width) & (pixels[1] < self.height)
        return np.where(inside, pixels, 0).astype(np.int32), inside


@dataclass(frozen=True)
class Scan:
    """``points`` (N, 3) in metres, their ``colors`` (N, 3) as bytes, and which are ``kept``.

    Points outside the crop are never stored, but still hide what is behind them.
    """

    points: np.ndarray
    colors: np.ndarray
    kept: np.ndarray

    @classmethod
    def read(cls, path: Path, crop: Crop | None) -> 'Scan':
        vertices = read_vertices(path)
        points, colors = np.asfortranarray(vertices[:, :3]), vertices[:, 3:].astype(np.uint8)
        scan = cls(points, colors, np.ones(len(points), bool)).thinned(MAX_POINTS)
        if crop is not None:
            scan = cls(scan.points, scan.colors, crop.contains(scan.points))
        if scan.kept.sum() < MIN_POINTS:
            where = ' inside its crop' if crop else ''
            raise UserError(f'{path}: {scan.kept.sum()} points{where}; {MIN_POINTS} are needed')
        return scan

    def thinned(self, count: int) -> 'Scan':
        """About ``count`` of the points, at random."""
        if len(self.points) <= count:
            return self
        chosen = np.random.default_rng(0).random(len(self.points)) < count / len(self.points)
        return Scan(np.asfortranarray(self.points[chosen]), self.colors[chosen], self.kept[chosen])

    def seen(self, shot: Shot) -> tuple[np.ndarray, np.ndarray]:
        """The (M,) indices and (2, M) pixels of the kept points that nothing hides."""
        parts = []
        for start in range(0, len(self.points), _CHUNK):
            optical = shot.optical(self.points[start : start + _CHUNK])
            pixels, inside = shot.pixels(optical)
            # `take` keeps u and v in rows of their own, where a mask would interleave them.
            at = np.flatnonzero(inside)
            parts.append((start + at, pixels.take(at, 1), optical[2].take(at)))
        indices, pixels, depth = (np.concatenate(part, -1) for part in zip(*parts, strict=True))
        if len(indices):
            shown = _unhidden(pixels, depth, shot.intrinsics[0, 0]) & self.kept[indices]
            indices, pixels = indices[shown], pixels.compress(shown, 1)
        return indices, pixels


def _unhidden(pixels: np.ndarray, depth: np.ndarray, focal: float) -> np.ndarray:
    """A depth buffer whose cells are as fine as the points' density allows."""
    pixels = pixels - pixels.min(1, keepdims=True)
    side = max(1, round(np.sqrt(np.prod(pixels.max(1) + 1.0) * _POINTS_PER_CELL / len(depth))))
    columns, rows = pixels // side
    nearest = np.full((rows.max() + 1, columns.max() + 1), depth.max(), np.float32)
    cells = rows * nearest.shape[1] + columns
    np.minimum.at(nearest.reshape(-1), cells, depth)
    # An opening closes the gaps in a near surface, yet neither widens it nor shifts a slope.
    surface = cv2.morphologyEx(nearest, cv2.MORPH_OPEN, _CLOSING)
    return depth <= surface.take(cells) * (1.01 + _SLANT * side / focal)
