"""Pictures of pre-training: loss curves, and what was seen, hidden and reconstructed."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from scipy.spatial.transform import Rotation

from pimae.visualization.page import Picture

_IMAGE_WIDTH = 360
# From the right and above, since the camera's own view would hide the depth.
_VIEW = Rotation.from_euler('zx', [-25, 25], degrees=True)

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


def draw_images(image: np.ndarray, hidden: np.ndarray, rebuilt: np.ndarray) -> list[Picture]:
    """An image (H, W, 3), the same without its ``hidden`` (H, W) pixels, and its reconstruction."""
    masked = np.where(hidden[..., None], np.uint8(225), image)
    zoom = max(_IMAGE_WIDTH // image.shape[1], 1)
    return [
        Picture.of_pixels(caption, pixels.repeat(zoom, 0).repeat(zoom, 1))
        for caption, pixels in (
            ('Image', image),
            ('Visible patches', masked),
            ('With the predicted patches', rebuilt),
        )
    ]


def draw_clouds(visible: np.ndarray, hidden: np.ndarray, predicted: np.ndarray) -> list[Picture]:
    """The points (N, 3) of visible groups, alone and with the true and predicted hidden ones."""
    across = _VIEW.apply(np.concatenate([visible, hidden]))[:, ::2]
    pictures = []
    for caption, added, colour in (
        ('Cloud, with the hidden groups in green', hidden, '#2e9e5b'),
        ('Visible groups', hidden[:0], 'none'),
        ('With the predicted groups in orange', predicted, '#e8710a'),
    ):
        figure = Figure((4.4, 3.0))
        axes = figure.add_axes((0, 0, 1, 1), aspect='equal')
        axes.set_axis_off()
        axes.update_datalim(across)
        axes.autoscale_view()
        axes.autoscale(False)  # the same view in all three
        for points, shade in ((visible, '#37527a'), (added, colour)):
            axes.scatter(*_VIEW.apply(points)[:, ::2].T, s=6, color=shade, linewidths=0)
        pictures.append(Picture.of_figure(caption, figure))
    return pictures
