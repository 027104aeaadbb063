"""The transforms that indoor detection needs beyond mmdet3d's."""

from typing import Any

import numpy as np
import torch
from mmcv.transforms import BaseTransform
from mmdet3d.datasets.transforms import LoadPointsFromFile

from pimae.io.points import read_sound_points
from pimae.registry import TRANSFORMS


def _keep_points(results: dict, indices: np.ndarray) -> None:
    points = results['points']
    results['points'] = points.new_point(points.tensor.index_select(0, torch.from_numpy(indices)))
    for key in ('pts_instance_mask', 'pts_semantic_mask'):
        if key in results:
            results[key] = results[key][indices]


@TRANSFORMS.register_module()
class LoadPoints(LoadPointsFromFile):
    """``LoadPointsFromFile`` for a prepared indoor set, naming a damaged file."""

    def __init__(self, **kwargs: Any):
        super().__init__(coord_type='DEPTH', load_dim=6, **kwargs)

    def _load_points(self, pts_filename: str) -> np.ndarray:
        return read_sound_points(pts_filename)


@TRANSFORMS.register_module()
class SamplePoints(BaseTransform):
    """Choose ``count`` points in random order, with their masks.

    Args:
        seed: Makes the choice depend on nothing but the size of the cloud, so that scores are the
            same for every run, batch size and number of processes.
        repeat: Fill up a cloud that is too small by repeating its points.
    """

    def __init__(self, count: int, seed: int | None = None, repeat: bool = True):
        self.count = count
        self.seed = seed
        self.repeat = repeat

    def transform(self, results: dict) -> dict:
        rng = np.random.default_rng(np.random.randint(2**31) if self.seed is None else self.seed)
        available = len(results['points'])
        chosen = rng.choice(available, min(available, self.count), replace=False)
        _keep_points(results, np.resize(chosen, self.count) if self.repeat else chosen)
        return results


@TRANSFORMS.register_module()
class CuboidCrop(BaseTransform):
    """3DETR's crop to a random cuboid around a random point.

    Boxes are kept, unclipped, when their centre lies within the bounds of the remaining points.
    A crop must leave ``min_points`` points and, if there were boxes, one box. After 100 failed
    tries the scene stays whole.

    Args:
        min_side: Each side is this fraction of the cloud's extent, or more.
        min_aspect: The least ratio, smaller to larger, for some pair of those fractions.
    """

    def __init__(self, min_side: float, min_aspect: float, min_points: int = 30_000):
        self.min_side = min_side
        self.min_aspect = min_aspect
        self.min_points = min_points

    def transform(self, results: dict) -> dict:
        # One row per axis: numpy reduces long rows many times faster than short ones.
        xyz = np.ascontiguousarray(results['points'].coord.numpy().T)
        centres = results['gt_bboxes_3d'].gravity_center.numpy()
        extent = np.ptp(xyz, axis=1)
        for _ in range(100):
            sides = np.random.uniform(self.min_side, 1, 3)
            ordered = np.sort(sides)
            if (ordered[:-1] / ordered[1:]).max() < self.min_aspect:
                continue
            middle = xyz[:, np.random.randint(xyz.shape[1]), None]
            reach = (sides * extent / 2).astype(xyz.dtype)[:, None]
            inside = np.flatnonzero((np.abs(xyz - middle) <= reach).all(axis=0))
            if len(inside) < self.min_points:
                continue
            left = xyz.take(inside, axis=1)
            kept = ((centres >= left.min(axis=1)) & (centres <= left.max(axis=1))).all(axis=1)
            if kept.any() or not len(centres):
                _keep_points(results, inside)
                results['gt_bboxes_3d'] = results['gt_bboxes_3d'][torch.from_numpy(kept)]
                results['gt_labels_3d'] = results['gt_labels_3d'][kept]
                break
        return results
