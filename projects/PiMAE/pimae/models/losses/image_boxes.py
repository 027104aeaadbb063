"""DETR's matching and box losses (Carion et al. 2020, section 3.1), for all blocks at once.

Boxes are (..., 4): centre and size, as fractions of the image.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from mmdet.structures.bbox import bbox_cxcywh_to_xyxy, bbox_overlaps, bbox_xyxy_to_cxcywh
from mmdet.utils import reduce_mean
from mmengine.structures import InstanceData
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from pimae.models.losses.set_prediction import assign


class ImageTargets(NamedTuple):
    """A batch's true boxes, padded to one more than the most in any image."""

    boxes: Tensor  # (B, T, 4)
    labels: Tensor  # (B, T), -1 for padding
    counts: list[int]

    def take(self, matches: Tensor) -> tuple[Tensor, Tensor]:
        """The boxes and labels that ``matches`` (..., B, Q) index; -1 takes padding."""
        image = torch.arange(len(self.counts), device=matches.device)[:, None]
        return self.boxes[image, matches], self.labels[image, matches]


def pad_image_targets(instances: Sequence[InstanceData], metas: Sequence[dict]) -> ImageTargets:
    """Gather mmdet's ``gt_instances``, whose boxes are in pixels of each ``img_shape``."""
    corners = pad_sequence([one.bboxes for one in instances], batch_first=True)
    labels = pad_sequence([one.labels for one in instances], batch_first=True, padding_value=-1)
    sizes = torch.tensor([meta['img_shape'][1::-1] * 2 for meta in metas])
    boxes = bbox_xyxy_to_cxcywh(corners / sizes.to(corners.device, non_blocking=True)[:, None])
    counts = [len(one) for one in instances]
    return ImageTargets(F.pad(boxes, (0, 0, 0, 1)), F.pad(labels, (0, 1), value=-1), counts)


def overlaps(a: Tensor, b: Tensor, mode: str, aligned: bool = False) -> Tensor:
    """``'iou'`` or ``'giou'`` of boxes (..., N, 4) and (..., M, 4): (..., N, M), or (..., N)."""
    return bbox_overlaps(bbox_cxcywh_to_xyxy(a), bbox_cxcywh_to_xyxy(b), mode, aligned)


@torch.no_grad()
def match(chances: Tensor, boxes: Tensor, targets: ImageTargets, costs: dict) -> Tensor:
    """The (L, B, Q) true box of each query in the cheapest one-to-one matching, or -1.

    Args:
        chances: (L, B, Q, C) of each class.
        boxes: (L, B, Q, 4).
        costs: Weights of ``label``, ``l1`` and ``giou``.
    """
    true = targets.boxes.expand(len(boxes), -1, -1, -1)
    labels = targets.labels.clamp(min=0)[None, :, None]
    cost = (
        costs['l1'] * (boxes[..., None, :] - true[:, :, None]).abs().sum(-1)
        - costs['label'] * chances.take_along_dim(labels, dim=-1)
        - costs['giou'] * overlaps(boxes, true, 'giou')
    )
    return assign(cost, targets.counts)


def per_object(loss: Tensor, matched: Tensor) -> Tensor:
    """Sum ``loss`` (L, B, Q), and divide by a block's mean number of matches per process."""
    return loss.sum() / reduce_mean(matched.sum() / len(matched)).clamp(min=1)


def box_losses(boxes: Tensor, true: Tensor, matched: Tensor) -> tuple[Tensor, Tensor]:
    """The L1 and GIoU losses of the ``matched`` (L, B, Q) boxes, summed over the L blocks."""
    l1, giou = (boxes - true).abs().sum(-1), 1 - overlaps(boxes, true, 'giou', aligned=True)
    return per_object(l1 * matched, matched), per_object(giou * matched, matched)
