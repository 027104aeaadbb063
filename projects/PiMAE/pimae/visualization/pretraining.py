"""Pictures of pre-training: loss curves, and what was seen, hidden and reconstructed."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from pimae.visualization.clouds import ADDED, draw_cloud, paint
from pimae.visualization.page import Picture

_IMAGE_WIDTH = 360
_VISIBLE, _HIDDEN = (0.55, 0.7, 0.95), (0.3, 0.8, 0.45)

Curve = Sequence[tuple[float, float]]


def draw_curves(title: str, curves: Mapping[str, Curve], levels: Mapping[str, float]) -> Picture:
    """Named (epoch, loss) curves, with a dashed line at each of ``levels``."""
    figure = Figure((4.4, 3.3), layout='constrained')
    axes = figure.add_subplot(xlabel='epoch', ylabel='loss')
    for name, curve in curves.items():
        axes.plot(*zip(*curve, strict=True), label=name)
    for style, (name, level) in zip(('--', ':'), levels.items(), strict=False):
        axes.axhline(level, color='grey', linestyle=style, label=name)
    axes.set_ylim(bottom=0)
    axes.legend(frameon=False)
    return Picture.of_figure(title, figure)


def draw_images(
    image: np.ndarray, hidden: np.ndarray, rebuilt: np.ndarray
) -> dict[str, np.ndarray]:
    """An image (H, W, 3), the same without its ``hidden`` (H, W) pixels, and its reconstruction."""
    masked = np.where(hidden[..., None], np.uint8(225), image)
    zoom = max(_IMAGE_WIDTH // image.shape[1], 1)
    pictures = {'Image': image, 'Visible patches': masked, 'With the predicted patches': rebuilt}
    return {caption: rgb.repeat(zoom, 0).repeat(zoom, 1) for caption, rgb in pictures.items()}


def draw_clouds(
    visible: np.ndarray, hidden: np.ndarray, predicted: np.ndarray
) -> dict[str, np.ndarray]:
    """The points (N, 3) of visible groups, alone and with the true and predicted hidden ones."""
    seen = paint(visible, _VISIBLE)
    whole, rebuilt = (
        np.vstack([seen, paint(hidden, _HIDDEN)]),
        np.vstack([seen, paint(predicted, ADDED)]),
    )
    clouds = {
        'Cloud, with the hidden groups in green': whole,
        'Visible groups': seen,
        'With the predicted groups in orange': rebuilt,
    }
    return {caption: draw_cloud(cloud, framed=whole) for caption, cloud in clouds.items()}
