"""A pre-trained PiMAE's features of a frame, from both modalities or from either alone."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from io import BytesIO
from typing import Any

import numpy as np
import torch
from mmengine.config import ConfigDict
from numpy.typing import ArrayLike
from torch import Tensor

from pimae import ops
from pimae.datasets.frame_cache import Sampling, sample_points
from pimae.errors import UserError
from pimae.inference.attention import attention_weights, last_call
from pimae.inference.observation import Observation
from pimae.inference.options import Options
from pimae.inference.predictor import Prediction, Predictor
from pimae.io.arrays import as_array
from pimae.io.resize import resize_view
from pimae.structures import Frames, Paired, Scene
from pimae.visualization.clouds import draw_cloud, paint, thin
from pimae.visualization.maps import draw_grid, heat_colors, pca_colors, with_ring

_PATCH_PCA, _POINT_PCA = 'Patch features by PCA', 'Point features by PCA'
_ARRAYS = ('frame', 'patches', 'centres', 'groups', 'points', 'point_to_image', 'image_to_point')


@dataclass(frozen=True)
class Features(Prediction):
    """The shared encoder's output. What needs a modality that was not given is ``None``.

    Attributes:
        frame: (C,) the CLS token.
        patches: (rows, columns, C); the grid covers the whole image.
        centres, groups: (G, 3) and (G, C), of each group of points.
        points: (N, 3), the sample of the cloud that the model read.
        point_to_image: (G, rows, columns), each group's attention in the last shared block.
        image_to_point: (rows, columns, G), likewise. Each map sums to 1.
    """

    frame: np.ndarray
    patches: np.ndarray | None = None
    centres: np.ndarray | None = None
    groups: np.ndarray | None = None
    points: np.ndarray | None = None
    point_to_image: np.ndarray | None = None
    image_to_point: np.ndarray | None = None

    def point_features(self, points: ArrayLike | None = None) -> np.ndarray:
        """(N, C) features at any ``points`` (N, 3) in the input's frame, or at the sample."""
        if self.groups is None:
            raise UserError('features of points need a cloud, and a model with a point branch')
        at = as_array(self.points if points is None else points, (-1, 3), 'points')
        return self._spread(self.groups, self.observation.placement.to_model(at))

    def _spread(self, values: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """The groups' ``values`` at upright positions: PointNet++'s mean of the nearest three."""
        assert self.centres is not None
        centres = self.observation.placement.to_model(self.centres)
        at, known, held = (torch.tensor(x).float()[None] for x in (positions, centres, values))
        distances, indices = ops.knn(at, known, min(3, len(centres)))
        weights = 1 / (distances + 1e-10)
        return ops.interpolate(held, indices, weights / weights.sum(-1, keepdim=True))[0].numpy()

    def record(self) -> dict[str, Any]:
        place = {} if self.points is None else self._frame_record()
        return super().record() | place | {'feature': self.frame.tolist()}

    def files(self) -> dict[str, bytes]:
        arrays = {name: array for name in _ARRAYS if (array := getattr(self, name)) is not None}
        if self.groups is not None:
            arrays['point_features'] = self.point_features()
        np.savez(buffer := BytesIO(), **arrays)
        return super().files() | {'.npz': buffer.getvalue()}

    def scene(self) -> np.ndarray | None:
        if self.groups is None or self.observation.cloud is None:
            return None
        positions = self.observation.cloud.positions
        return np.hstack([positions, self._spread(pca_colors(self.groups), positions)])

    def pictures(self) -> dict[str, np.ndarray]:
        color, cloud, scene = self.observation.color, self.observation.cloud, self.scene()
        pictures = {}
        if color is not None and self.patches is not None:
            pictures[_PATCH_PCA] = draw_grid(color, pca_colors(self.patches), 0.75)
        if scene is not None:
            pictures[_POINT_PCA] = draw_cloud(scene)
        if self.point_to_image is None or self.image_to_point is None:
            return pictures
        assert color is not None and cloud is not None and self.centres is not None
        centres, shown = self.observation.placement.to_model(self.centres), thin(paint(*cloud))
        group = np.linalg.norm(centres - np.median(shown[:, :3], axis=0), axis=1).argmin()
        rows, columns = self.image_to_point.shape[:2]
        row, column = rows // 2, columns // 2
        heat = heat_colors(self._spread(self.image_to_point[row, column, :, None], shown[:, :3]))
        place = (column + 0.5) / columns, (row + 0.5) / rows
        return {
            'A group of points': draw_cloud(shown, ring=centres[group]),
            'Its attention to the image': draw_grid(color, heat_colors(self.point_to_image[group])),
            _PATCH_PCA: pictures[_PATCH_PCA],
            'A patch of the image': with_ring(color, place),
            'Its attention to the points': draw_cloud(paint(shown[:, :3], heat[:, 0])),
            _POINT_PCA: pictures[_POINT_PCA],
        }


class Encoder(Predictor):
    """Encodes whole frames: nothing is masked."""

    task = 'features'
    takes = ('points',)

    def __init__(self, module: Any, config: ConfigDict, classes: Sequence[str]):
        super().__init__(module, config, classes)
        keys = ('image_size', 'num_points', 'num_candidates')
        self._sampling = Sampling(**{k: self._dataset[k] for k in keys if k in self._dataset})
        if module.backbone.image is None:
            self.needs = ('points',)
        elif module.backbone.points is None:
            self.needs = ('color',)

    def _prepare(self, observation: Observation) -> tuple[Observation, np.ndarray, np.ndarray]:
        """The frame with its sampled points and resized image; one that is not read is empty."""
        backbone, sampling = self.module.backbone, self._sampling
        points, image = np.empty((0, 3), np.float32), np.empty((0, 0, 3), np.uint8)
        if backbone.points is not None and observation.cloud is not None:
            positions = observation.cloud.positions.astype(np.float32)
            points = sample_points(positions, sampling, np.random.default_rng(0))
        if backbone.image is not None and observation.color is not None:
            image, _ = resize_view(observation.color, sampling.image_size)
        return observation, points, image

    def _run(self, batch: list[tuple], context: Options) -> list[Features]:
        observations, *inputs = zip(*batch, strict=True)
        points, images = (torch.from_numpy(np.stack(arrays)) for arrays in inputs)
        data = dict(points=points, images=images, camera=None, indices=None)  # Nothing is masked.
        found = self._encode(self.module.data_preprocessor(data)['frames'])
        results = []
        for row, one in enumerate(observations):
            arrays = {name: values[row].cpu().numpy().copy() for name, values in found.items()}
            for name in arrays.keys() & {'centres', 'points'}:
                arrays[name] = one.placement.to_input(arrays[name])
            results.append(Features(one, **arrays))
        return results

    def _encode(self, frames: Frames) -> dict[str, Tensor]:
        """The fields of ``Features``, for a batch and in the models' frame."""
        backbone = self.module.backbone
        groups = backbone.points.cut(frames.points) if frames.points.numel() else None
        patches = backbone.image.cut(frames.images) if frames.images.numel() else None
        blocks = backbone.shared.encoder.blocks
        with ExitStack() as stack:
            call = stack.enter_context(last_call(blocks[-1].attention)) if blocks else None
            encoding = backbone(Scene(groups, patches, frames.camera), Paired(None, None))

        found = {'frame': encoding.cls}
        if groups:
            found |= dict(
                groups=encoding.tokens.points, centres=groups.centres, points=frames.points
            )
        if patches:
            grid = patches.rows, patches.columns
            found['patches'] = encoding.tokens.image.unflatten(1, grid)
        if groups and patches and call is not None:
            split = 1 + grid[0] * grid[1]  # The tokens are CLS, the patches, then the groups.
            image, points = slice(1, split), slice(split, None)
            weights = partial(attention_weights, blocks[-1].attention, call.args)
            found['point_to_image'] = weights(points, image).unflatten(2, grid)
            found['image_to_point'] = weights(image, points).unflatten(1, grid)
        return found
