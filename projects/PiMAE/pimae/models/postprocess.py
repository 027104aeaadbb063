"""From an indoor detector's proposals to its detections, a whole batch at a time."""

import torch
import torch.nn.functional as F
from mmdet3d.structures import DepthInstance3DBoxes
from mmengine.structures import InstanceData
from torch import Tensor

from pimae.models.boxes import hull_size, shared_length
from pimae.ops import points_in_boxes

_BOXES_AT_ONCE = 128  # bounds the (B, N, T) table of points in boxes


def _count_points(points: Tensor, boxes: Tensor) -> Tensor:
    parts = boxes.split(_BOXES_AT_ONCE, dim=1)
    return torch.cat([points_in_boxes(points, part).sum(1, dtype=torch.int32) for part in parts], 1)


def _hull_iou(boxes: Tensor) -> Tensor:
    """The (B, Q, Q) IoU between the axis-aligned hulls of (B, Q, 7) boxes."""
    sizes = hull_size(boxes[..., 3:6], boxes[..., 6])
    x, y, z = (
        shared_length(centre[:, :, None] - centre[:, None], size[:, :, None], size[:, None])
        for centre, size in zip(boxes[..., :3].unbind(-1), sizes.unbind(-1), strict=True)
    )
    intersection, volume = x * y * z, sizes.prod(-1)
    return intersection / (volume[:, :, None] + volume[:, None] - intersection)


def _suppress(rivals: Tensor, candidates: Tensor) -> Tensor:
    """Greedy NMS over boxes sorted best first; ``rivals`` (B, Q, Q) marks pairs that overlap.

    A box is kept unless a better one that is kept overlaps it. Iterating that rule reaches the
    greedy result in as many rounds as the longest chain of overlaps, which is a handful.
    """
    beats = rivals.triu(1).float()
    kept = candidates
    while True:
        survivors = candidates & ((kept[:, None].float() @ beats)[:, 0] == 0)
        if torch.equal(survivors, kept):
            return kept
        kept = survivors


def select_boxes(
    points: Tensor,
    boxes: Tensor,
    objectness: Tensor,
    class_scores: Tensor,
    nms_iou: float = 0.25,
    min_score: float = 0.05,
    min_points: int = 5,
) -> list[InstanceData]:
    """Drop empty, overlapped and unlikely boxes, and give each of the rest once per class.

    Args:
        points: (B, N, 3).
        boxes: (B, Q, 7), with gravity centres.
        objectness: (B, Q). It ranks the boxes for NMS, and must exceed ``min_score``.
        class_scores: (B, Q, C), the scores to report. Boxes suppress each other only if their best
            class is the same and their axis-aligned hulls overlap by more than ``nms_iou``.
        min_points: A box with fewer points is empty. If all are, the best one stays.

    Returns:
        Per scene, ``bboxes_3d``, ``scores_3d`` and ``labels_3d``.
    """
    objectness, order = objectness.float().sort(dim=1, descending=True, stable=True)
    boxes = boxes.float().take_along_dim(order[..., None], dim=1)
    class_scores = class_scores.float().take_along_dim(order[..., None], dim=1)

    filled = _count_points(points, boxes) >= min_points
    filled |= F.pad(~filled.any(1, keepdim=True), (0, filled.shape[1] - 1))
    best = class_scores.argmax(-1)
    rivals = (_hull_iou(boxes) > nms_iou) & (best[:, :, None] == best[:, None])
    kept = _suppress(rivals, filled & (objectness > min_score))

    classes = torch.arange(class_scores.shape[-1], device=boxes.device)
    counts = kept.sum(1).tolist()
    return [
        InstanceData(
            bboxes_3d=DepthInstance3DBoxes(found.repeat(len(classes), 1), origin=(0.5, 0.5, 0.5)),
            scores_3d=scores.T.flatten(),
            labels_3d=classes.repeat_interleave(len(found)),
        )
        for found, scores in zip(
            boxes[kept].split(counts), class_scores[kept].split(counts), strict=True
        )
    ]
