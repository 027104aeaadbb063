"""Any detector's data sample as plain arrays, with each object once."""

from typing import Any, NamedTuple

import numpy as np
from mmdet3d.structures import CameraInstance3DBoxes

from pimae.io.camera import OPTICAL_TO_CLOUD


class Detected(NamedTuple):
    """T objects, best first.

    Attributes:
        labels, scores: (T,).
        boxes: (T, 7) gravity centre, sizes and yaw in the cloud frame, from a 3D detector.
        boxes_2d: (T, 4) left, top, right and bottom, from a detector on images.
    """

    labels: np.ndarray
    scores: np.ndarray
    boxes: np.ndarray | None
    boxes_2d: np.ndarray | None


def read_detections(sample: Any, min_score: float) -> Detected:
    """A sample's predictions. For scoring, they list a box once per class; the best is kept."""
    solid, flat = sample.get('pred_instances_3d'), sample.get('pred_instances')
    boxes = boxes_2d = None
    if flat is not None and 'bboxes' in flat:
        boxes_2d = identity = flat.bboxes.float().cpu().numpy()
        labels, scores = flat.labels, flat.scores
    if solid is not None and 'bboxes_3d' in solid:
        boxes = identity = _upright(solid.bboxes_3d)
        labels, scores = solid.labels_3d, solid.scores_3d
    labels, scores = labels.cpu().numpy(), scores.float().cpu().numpy()
    order = np.argsort(-scores, kind='stable')
    order = order[scores[order] >= min_score]
    kept = order[np.sort(np.unique(identity[order], axis=0, return_index=True)[1])]
    return Detected(
        labels[kept],
        scores[kept],
        None if boxes is None else boxes[kept],
        None if boxes_2d is None else boxes_2d[kept],
    )


def _upright(boxes: Any) -> np.ndarray:
    centres, rest = boxes.gravity_center.cpu().numpy(), boxes.tensor[:, 3:7].cpu().numpy()
    if isinstance(boxes, CameraInstance3DBoxes):  # length, height, width, and a turn about down
        centres, rest = centres @ OPTICAL_TO_CLOUD.T, rest[:, [0, 2, 1, 3]] * (1, 1, 1, -1)
    return np.hstack([centres, rest], dtype=np.float64)
