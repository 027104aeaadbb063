"""What a depth camera does to a perfect picture."""

import cv2
import numpy as np
from numpy.random import Generator

_RANGE = 8.0  # metres


def _noise(size: tuple[int, ...], grain: int, rng: Generator, interpolation: int) -> np.ndarray:
    """Gaussian noise that is alike within ``grain`` pixels."""
    coarse = rng.standard_normal((size[0] // grain, size[1] // grain, *size[2:]), np.float32)
    return cv2.resize(coarse, (size[1], size[0]), interpolation=interpolation)


def measure_depth(depth: np.ndarray, facing: np.ndarray, rng: Generator) -> np.ndarray:
    """Add noise that grows with the square of the distance, and holes.

    Args:
        depth: (H, W) true depth in metres.
        facing: (H, W) cosine between each surface's normal and its ray.
        rng: The frame's generator.

    Returns:
        (H, W) float32 depth in metres, 0 where it is missing.
    """
    sigma = (0.001 + 0.001 * depth * depth) * rng.uniform(0.6, 1.4)
    measured = depth + sigma * _noise(depth.shape, 2, rng, cv2.INTER_NEAREST)

    # The projector sits beside the lens, so a near edge shadows the surface next to it.
    shadowed = depth > 1.06 * cv2.erode(depth, np.ones((2, rng.integers(3, 8))), anchor=(0, 0))
    speckle = _noise(depth.shape, 6, rng, cv2.INTER_LINEAR)
    grazing = facing < 0.11 + 0.04 * speckle
    patches = _noise(depth.shape, 36, rng, cv2.INTER_CUBIC) + 0.25 * speckle > rng.uniform(0.9, 2)
    return measured * ~(shadowed | grazing | patches | (depth > _RANGE))


def measure_color(color: np.ndarray, rng: Generator) -> np.ndarray:
    """Expose an (H, W, 3) uint8 image automatically, blur it as a lens does, and add grain."""
    gain = (rng.uniform(85, 150) / color[::8, ::8].mean()) ** 0.8
    grain = _noise(color.shape, 3, rng, cv2.INTER_LINEAR)
    blurred = cv2.GaussianBlur(color, (3, 3), rng.uniform(0.5, 1.0))
    return cv2.addWeighted(blurred, gain, grain, rng.uniform(1, 5), 0, dtype=cv2.CV_8U)
