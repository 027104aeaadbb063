"""Pairing without poses, as in ObitoNet (section 3.2): by likeness to rendered views."""

from collections.abc import Callable

import numpy as np
from scipy.ndimage import distance_transform_edt

from pimae.io.hub import load_from_hub
from pimae.prepare.tanks.focal import centred
from pimae.prepare.tanks.scan import MIN_POINTS, Scan, Shot

CLIP = 'openai/clip-vit-base-patch32'
FOCAL = 0.7  # of the rendered views, in image widths
_HEIGHT, _WIDTH = 224, 400
_HEADINGS = 12
# Distance from the scan's middle in radii, and the angle above it: two rings, and looking out.
_RINGS = ((1.8, 5), (1.8, 25), (0, 0))
_SPLAT = 3

Embed = Callable[[np.ndarray], np.ndarray]


def load_embedder(name: str) -> Embed:
    """From an RGB image to a unit vector, by CLIP's image tower or another pooled image model."""
    import torch  # Pairing by pose does without it.

    model = load_from_hub('AutoModel', name).float()
    processor = load_from_hub('AutoImageProcessor', name)
    tower = getattr(model, 'vision_model', model)
    projection = getattr(model, 'visual_projection', torch.nn.Identity())

    @torch.no_grad()
    def embed(image: np.ndarray) -> np.ndarray:
        pixels = processor(images=image, return_tensors='pt')['pixel_values']
        vector = projection(tower(pixel_values=pixels).pooler_output).flatten()
        return (vector / vector.norm()).numpy()

    return embed


def survey(scan: Scan, up_axis: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """The (4, 4) pose and rendered image of each view, around and inside, that shows the scan."""
    scan = scan.thinned(500_000)
    scan = Scan(
        np.asfortranarray(scan.points[scan.kept]), scan.colors[scan.kept], scan.kept[scan.kept]
    )
    middle = scan.points.mean(0, dtype=np.float64)
    radius = np.quantile(np.linalg.norm(scan.points - middle, axis=1), 0.95)
    up, east, north = np.roll(np.eye(3), -up_axis, axis=0)
    views = []
    for distance, degrees in _RINGS:
        for heading in np.arange(_HEADINGS) * 2 * np.pi / _HEADINGS:
            level, tilt = np.cos(heading) * east + np.sin(heading) * north, np.radians(degrees)
            forward, right = np.cos(tilt) * level - np.sin(tilt) * up, np.cross(level, up)
            pose = np.eye(4)
            eye = middle - distance * radius * forward
            pose[:3] = np.column_stack([right, np.cross(forward, right), forward, eye])
            indices, pixels = scan.seen(
                Shot(centred(FOCAL, _HEIGHT, _WIDTH), pose, _HEIGHT, _WIDTH)
            )
            if len(indices) >= MIN_POINTS:
                views.append((pose, _paint(scan.colors[indices], pixels)))
    return views


def _paint(colors: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """Points as small discs on white."""
    image, empty = np.zeros((_HEIGHT, _WIDTH, 3), np.uint8), np.ones((_HEIGHT, _WIDTH), bool)
    image[pixels[1], pixels[0]], empty[pixels[1], pixels[0]] = colors, False
    distance, (rows, columns) = distance_transform_edt(empty, return_indices=True)
    return np.where(distance[..., None] <= _SPLAT, image[rows, columns], np.uint8(255))
