"""The focal length, which Tanks and Temples does not publish, from the scan's own colours."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from pimae.errors import UserError
from pimae.io.camera import intrinsic_matrix
from pimae.io.images import read_color
from pimae.prepare.tanks.scan import MIN_POINTS, Scan, Shot

_FOCALS = np.geomspace(0.4, 1.2, 221)  # in widths of the image, half a percent apart
_PHOTOS, _SAMPLES = 6, 10_000
_MIN_CORRELATION = 0.2


def centred(focal: float, height: int, width: int) -> np.ndarray:
    """The (3, 3) intrinsics with a ``focal`` length in image widths."""
    return intrinsic_matrix(focal * width, focal * width, (width - 1) / 2, (height - 1) / 2)


def fit_focal(scan: Scan, photos: Sequence[tuple[Path, np.ndarray]], name: str) -> float:
    """The focal length, in image widths, at which scan and photographs agree best in brightness.

    Args:
        photos: Files with their (4, 4) poses in the scan; a few are used.
    """
    scan, curves = scan.thinned(1_000_000), []
    for path, pose in photos[:: max(len(photos) // _PHOTOS, 1)]:
        try:
            grey = read_color(path).sum(2)
        except UserError:
            continue  # Its own frame reports it.
        shot = Shot(centred(_FOCALS[0], *grey.shape), pose, *grey.shape)
        indices = scan.seen(shot)[0]
        indices = indices[:: max(len(indices) // _SAMPLES, 1)]
        optical, brightness = shot.optical(scan.points[indices]), scan.colors[indices].sum(1)
        curve = []
        for focal in _FOCALS:
            (u, v), inside = replace(shot, intrinsics=centred(focal, *grey.shape)).pixels(optical)
            curve.append(_correlation(brightness[inside], grey[v[inside], u[inside]]))
        curves.append(curve)
    agreement = np.mean(curves or [[0.0]], axis=0)
    best = int(agreement.argmax())
    if agreement[best] < _MIN_CORRELATION or best in (0, len(_FOCALS) - 1):
        raise UserError(
            f'{name}: no focal length makes the photographs match the colours of the scan. Check '
            'that the poses belong to them, or give --intrinsics fx,fy,cx,cy'
        )
    print(f'{name}: focal length {_FOCALS[best]:.3f} x width (correlation {agreement[best]:.2f})')
    return float(_FOCALS[best])


def _correlation(a: np.ndarray, b: np.ndarray) -> float:
    if len(a) < MIN_POINTS or not (a.std() and b.std()):
        return 0.0
    return float(np.corrcoef(a, b)[0, 1])
