"""mmdet3d's KITTI evaluation takes its rotated overlaps from a ``numba.cuda`` module.

That cannot be imported without CUDA, so this module takes its place.
"""

import sys
from types import ModuleType

import numpy as np
import torch

from pimae import ops


def rotate_iou_gpu_eval(
    boxes: np.ndarray, query_boxes: np.ndarray, criterion: int = -1, device_id: int = 0
) -> np.ndarray:
    """The (N, K) overlaps of (N, 5) and (K, 5) rectangles: x, y, length, width, clockwise angle.

    Args:
        criterion: Divide the shared area by the union (-1), by the query's area (0), by the
            box's area (1), or by nothing (any other).
    """
    a, b = (np.asarray(x, np.float64) * (1, 1, 1, 1, -1) for x in (boxes, query_boxes))
    # The caller pairs up the boxes of many frames, and few pairs are near enough to touch.
    reach = np.add.outer(np.hypot(a[:, 2], a[:, 3]), np.hypot(b[:, 2], b[:, 3])) / 2
    gap = np.subtract.outer(a[:, 0], b[:, 0]) ** 2 + np.subtract.outer(a[:, 1], b[:, 1]) ** 2
    near = np.nonzero(gap < reach**2)
    a, b = a[near[0]], b[near[1]]
    shared = ops.rotated_overlap(torch.from_numpy(a), torch.from_numpy(b)).numpy()
    area_a, area_b = a[:, 2] * a[:, 3], b[:, 2] * b[:, 3]
    whole = {-1: area_a + area_b - shared, 0: area_b, 1: area_a}.get(criterion, 1)
    overlaps = np.zeros(gap.shape)
    overlaps[near] = shared / np.where(shared > 0, whole, 1)
    return overlaps


def repair(kitti_utils: ModuleType) -> None:
    sys.modules[f'{kitti_utils.__name__}.rotate_iou'] = sys.modules[__name__]
