"""Features and attention as colours, and those colours over an image."""

from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw, ImageOps

_SIDE = 480


def pca_colors(features: np.ndarray) -> np.ndarray:
    """(..., 3) colours from 0 to 1: the three main components of ``features`` (..., C)."""
    rows = np.nan_to_num(features.reshape(-1, features.shape[-1]).astype(np.float64))
    rows -= rows.mean(0)
    axes = np.linalg.eigh(rows.T @ rows)[1][:, :-4:-1]
    axes *= np.sign(axes[np.abs(axes).argmax(0), range(3)])  # The solver's signs are arbitrary.
    components = rows @ axes
    low, high = np.percentile(components, (2, 98), axis=0)
    return ((components - low) / (high - low + 1e-12)).clip(0, 1).reshape(*features.shape[:-1], 3)


def heat_colors(weights: np.ndarray) -> np.ndarray:
    """(..., 3) colours, from purple for no weight to yellow for the largest."""
    return colormaps['viridis'](weights / max(weights.max(), 1e-30))[..., :3]


def fit_image(color: np.ndarray, side: int = _SIDE) -> np.ndarray:
    """An (H, W, 3) image scaled so that its longer side has ``side`` pixels."""
    scale = side / max(color.shape[:2])
    width, height = (max(round(length * scale), 1) for length in color.shape[1::-1])
    return np.array(Image.fromarray(color).resize((width, height)))


def draw_grid(color: np.ndarray, grid: np.ndarray, opacity: float = 0.65) -> np.ndarray:
    """An image in grey, under a ``grid`` (rows, columns, 3) of colours that covers it."""
    image = Image.fromarray(fit_image(color)).convert('L').convert('RGB')
    cells = Image.fromarray(np.uint8(255 * grid)).resize(image.size, Image.Resampling.NEAREST)
    return np.array(Image.blend(image, cells, opacity))


def with_ring(color: np.ndarray, place: ArrayLike) -> np.ndarray:
    """An image with a ring at ``place``, in fractions of its width and height."""
    image = Image.fromarray(fit_image(color))
    x, y = np.multiply(place, image.size)
    for radius, tint in ((15, 'white'), (12, '#ff2d55')):
        ImageDraw.Draw(image).ellipse(
            (x - radius, y - radius, x + radius, y + radius), None, tint, 3
        )
    return np.array(image)


def tile(pictures: Sequence[np.ndarray], columns: int = 3) -> np.ndarray:
    """One image of several, each scaled to fit a cell the size of the last."""
    height, width = pictures[-1].shape[:2]
    rows, columns = -(-len(pictures) // columns), min(columns, len(pictures))
    sheet = Image.new('RGB', (columns * width, rows * height))
    for index, picture in enumerate(pictures):
        cell = ImageOps.pad(Image.fromarray(picture), (width, height), Image.Resampling.NEAREST)
        sheet.paste(cell, (index % columns * width, index // columns * height))
    return np.array(sheet)
