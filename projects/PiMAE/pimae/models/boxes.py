"""Batched box arithmetic. Boxes are (..., 7): gravity centre, full sizes and yaw."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from mmdet3d.structures import Det3DDataSample
from torch import Tensor

from pimae.ops import rotated_overlap

_TINY = 1e-9


class Targets(NamedTuple):
    """A batch's true boxes, padded with unit cubes to the most in any scene, and at least one."""

    boxes: Tensor  # (B, T, 7)
    labels: Tensor  # (B, T)
    present: Tensor  # (B, T), False for padding
    counts: list[int]


class Proposals(NamedTuple):
    """A detector's boxes before any is removed."""

    boxes: Tensor  # (B, Q, 7)
    objectness: Tensor  # (B, Q)
    class_scores: Tensor  # (B, Q, C)


def pad_targets(samples: Sequence[Det3DDataSample], device: torch.device) -> Targets:
    """Gather the boxes and labels of ``samples`` on ``device``."""
    counts = [len(sample.gt_instances_3d.labels_3d) for sample in samples]
    boxes = torch.zeros(len(counts), max(*counts, 1), 7, device=device)
    boxes[..., 3:6] = 1
    labels = torch.full(boxes.shape[:2], -1, device=device)
    for row, (sample, count) in enumerate(zip(samples, counts, strict=True)):
        boxes[row, :count] = sample.gt_instances_3d.bboxes_3d.tensor
        labels[row, :count] = sample.gt_instances_3d.labels_3d
    present = labels >= 0
    boxes[..., 2] += boxes[..., 5] / 2
    return Targets(boxes, labels.clamp(min=0), present, counts)


def to_box_frame(offsets: Tensor, yaw: Tensor) -> Tensor:
    """Express (..., 3) offsets along the axes of boxes with that ``yaw`` (...)."""
    x, y, z = offsets.unbind(-1)
    cos, sin = yaw.cos(), yaw.sin()
    return torch.stack(torch.broadcast_tensors(x * cos + y * sin, y * cos - x * sin, z), dim=-1)


def hull_size(size: Tensor, yaw: Tensor) -> Tensor:
    """The (..., 3) size of the axis-aligned hull of boxes turned by ``yaw`` (...)."""
    x, y, z = size.unbind(-1)
    cos, sin = yaw.cos().abs(), yaw.sin().abs()
    return torch.stack(torch.broadcast_tensors(x * cos + y * sin, x * sin + y * cos, z), dim=-1)


def shared_length(offset: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """The overlap of intervals of lengths ``a`` and ``b`` whose middles are ``offset`` apart."""
    return torch.minimum((a + b) / 2 - offset.abs(), torch.minimum(a, b)).clamp(min=0)


def _intersection_and_union(a: Tensor, b: Tensor, rotated: bool) -> tuple[Tensor, Tensor]:
    shared = shared_length(a[..., :3] - b[..., :3], a[..., 3:6], b[..., 3:6])
    if rotated:
        footprints = (torch.cat([x[..., :2], x[..., 3:5], x[..., 6:]], dim=-1) for x in (a, b))
        area = rotated_overlap(*footprints)
    else:
        area = shared[..., 0] * shared[..., 1]
    intersection = area * shared[..., 2]
    return intersection, (_volume(a[..., 3:6]) + _volume(b[..., 3:6]) - intersection).clamp(_TINY)


def _volume(size: Tensor) -> Tensor:
    # The gradient of `prod` looks for zeros on the host.
    return size[..., 0] * size[..., 1] * size[..., 2]


def _enclosing_volume(a: Tensor, b: Tensor) -> Tensor:
    """The volume of the smallest box around both that has the axes of ``a``."""
    offset = to_box_frame(b[..., :3] - a[..., :3], a[..., 6])
    own, other = a[..., 3:6], hull_size(b[..., 3:6], b[..., 6] - a[..., 6])
    return _volume(torch.maximum((own + other) / 2 + offset.abs(), torch.maximum(own, other)))


def iou(a: Tensor, b: Tensor) -> Tensor:
    """Intersection over union of rotated boxes, which broadcast."""
    intersection, union = _intersection_and_union(a, b, rotated=True)
    return intersection / union


def giou(a: Tensor, b: Tensor, rotated: bool) -> Tensor:
    """Generalised IoU of boxes, which broadcast.

    The enclosing box takes the axes of whichever box makes it smaller, so the result does not
    change when the scene turns, and is 1 for identical boxes.

    Args:
        rotated: ``False`` promises that every yaw is 0, which is quicker.
    """
    intersection, union = _intersection_and_union(a, b, rotated)
    enclosing = _enclosing_volume(a, b)
    if rotated:
        enclosing = torch.minimum(enclosing, _enclosing_volume(b, a))
    return intersection / union - 1 + union / enclosing.clamp(_TINY)
