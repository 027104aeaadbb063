"""Points and boxes drawn on a frame's image and from above."""

from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from PIL import Image, ImageDraw, ImageFont

from pimae.io.boxes import box_edges, project_edges
from pimae.visualization.maps import fit_image

_WIDTH = 640
_MAX_POINTS = 12_000
BOX_COLORS = ('#ff2d55', '#00e5ff', '#ffffff', '#ff7bff', '#ffb000')


def height_colors(xyz: np.ndarray) -> np.ndarray:
    """(N, 3) colours of points (N, 3), from blue (low) to red (high)."""
    low, high = np.percentile(xyz[:, 2], (1, 99)) if len(xyz) else (0, 1)
    return colormaps['turbo'](0.08 + 0.84 * (xyz[:, 2] - low) / max(high - low, 1e-6))[:, :3]


def _thin(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Some finite (M, 3) points, lowest first, and their (M, 3) colours by height."""
    xyz = points[:: len(points) // _MAX_POINTS + 1, :3].astype(float)
    xyz = xyz[np.isfinite(xyz).all(1)]
    xyz = xyz[xyz[:, 2].argsort()]
    return xyz, height_colors(xyz)


def draw_on_image(
    color: np.ndarray,
    camera: np.ndarray,
    points: np.ndarray,
    boxes: np.ndarray,
    names: Sequence[str],
) -> np.ndarray:
    """The image with the points, from blue (low) to red (high), and the named boxes.

    Args:
        color: (H, W, 3) uint8.
        camera: (3, 4).
        points: (N, 3 or more), perhaps none.
        boxes: (T, 7) finite gravity centres, sizes and yaws.
        names: Their T captions.

    Returns:
        (h, w, 3) uint8, 640 pixels along its longer side.
    """
    canvas, scale = fit_image(color, _WIDTH), _WIDTH / max(color.shape[:2])
    height, width = canvas.shape[:2]
    camera = np.array([[scale, 0, scale / 2], [0, scale, scale / 2], [0, 0, 1]]) @ camera

    xyz, tints = _thin(points)
    u, v, depth = camera[:, :3] @ xyz.T + camera[:, 3:]
    shown = (u >= 0) & (u < width * depth) & (v >= 0) & (v < height * depth)
    rows, columns = (np.stack([v, u])[:, shown] / depth[shown]).astype(int)
    for down, right in ((0, 0), (0, 1), (1, 0), (1, 1)):
        at = (rows + down).clip(max=height - 1), (columns + right).clip(max=width - 1)
        canvas[at] = 0.35 * canvas[at] + 0.65 * 255 * tints[shown]

    return _with_outlines(canvas, [project_edges(box_edges(box), camera) for box in boxes], names)


def draw_boxes_2d(color: np.ndarray, boxes: np.ndarray, names: Sequence[str]) -> np.ndarray:
    """As ``draw_on_image``, for (T, 4) left, top, right and bottom in pixels."""
    corners = boxes[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 4, 2) * _WIDTH / max(color.shape[:2])
    edges = np.stack([corners, np.roll(corners, 1, axis=1)], axis=2)
    return _with_outlines(fit_image(color, _WIDTH), list(edges), names)


def _with_outlines(
    canvas: np.ndarray, outlines: list[np.ndarray], names: Sequence[str]
) -> np.ndarray:
    """Each outline is the (E, 2, 2) pixels at the ends of its edges."""
    image = Image.fromarray(canvas)
    width, height = image.size
    draw, font = ImageDraw.Draw(image), ImageFont.load_default(15)
    for index, (edges, name) in enumerate(zip(outlines, names, strict=True)):
        tint = BOX_COLORS[index % len(BOX_COLORS)]
        for edge in edges[(abs(edges) < 1e6).all((1, 2))]:
            draw.line(edge.ravel().tolist(), tint, width=2)
        if len(edges):
            x, y = edges.min((0, 1)).clip(0, (width - 40, height - 18)).tolist()
            draw.rectangle(draw.textbbox((x, y), name, font), 'black')
            draw.text((x, y), name, tint, font)
    return np.asarray(image)


def top_view(points: np.ndarray, boxes: np.ndarray, names: Sequence[str]) -> Figure:
    """The cloud, its origin and the boxes from above. A stroke leads to each box's front."""
    figure = Figure(figsize=(6.4, 4.7))
    axes = figure.add_axes((0.1, 0.1, 0.88, 0.88), xlabel='x (m)', ylabel='y (m)')
    xyz, tints = _thin(points)
    axes.scatter(xyz[:, 0], xyz[:, 1], s=1.5, c=tints, linewidths=0)
    axes.plot(0, 0, 'k+')
    for box, name in zip(boxes, names, strict=True):
        front = box[:2] + box[3] / 2 * np.array([np.cos(box[6]), np.sin(box[6])])
        lines = [*box_edges(box)[..., :2], np.stack([box[:2], front])]
        axes.add_collection(LineCollection(lines, colors='black', linewidths=1))
        backdrop = {'color': 'white', 'alpha': 0.7, 'pad': 1}
        axes.text(box[0], box[1], name, size=9, bbox=backdrop, parse_math=False, clip_on=True)
    axes.set_aspect('equal', 'datalim')
    axes.autoscale()
    return figure
