"""3DETR's matching and losses (Misra et al. 2021, section 3.4), for all decoder blocks at once."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from mmdet.utils import reduce_mean
from scipy.optimize import linear_sum_assignment
from torch import Tensor, nn

from pimae.models.boxes import Targets, giou
from pimae.registry import MODELS


class SetPrediction(NamedTuple):
    """What L decoder blocks predict for Q queries, in float32."""

    logits: Tensor  # (L, B, Q, C + 1), the background last
    boxes: Tensor  # (L, B, Q, 7)
    bins: Tensor  # (L, B, Q, A) logits of the yaw's bin; bin a is centred on 2 pi a / A
    residuals: Tensor  # (L, B, Q, A) from each bin's centre, in half bins


def assign(cost: Tensor, counts: Sequence[int]) -> Tensor:
    """For each query, the box that the cheapest one-to-one matching gives it, or -1.

    Args:
        cost: (L, B, Q, T). It is copied to the host once.
        counts: How many of the T boxes each scene really has.
    """
    # A diverged step must still reach the optimiser, which skips it; scipy would raise.
    table = cost.nan_to_num(0, 0, 0).cpu().numpy()
    matches = np.full(table.shape[:3], -1, np.int64)
    for block, scene in np.ndindex(table.shape[:2]):
        queries, boxes = linear_sum_assignment(table[block, scene, :, : counts[scene]])
        matches[block, scene, queries] = boxes
    return torch.from_numpy(matches).to(cost.device, non_blocking=True)


@MODELS.register_module()
class SetPredictionLoss(nn.Module):
    """Match each block's boxes to the true ones, and sum the blocks' losses.

    Centres and sizes are compared as fractions of the cloud's extent. Box losses are divided by
    the mean number of true boxes per process.

    Args:
        costs: Weights in the matching: ``label``, ``objectness``, ``centre`` and ``giou``.
        weights: Of the losses: ``label``, ``centre``, ``size``, ``bin``, ``residual`` and ``giou``.
        background: The weight of an unmatched query in the classification loss.
    """

    def __init__(self, costs: dict[str, float], weights: dict[str, float], background: float):
        super().__init__()
        self.costs = costs
        self.weights = weights
        self.background = background

    def forward(
        self, prediction: SetPrediction, targets: Targets, extent: Tensor
    ) -> dict[str, Tensor]:
        """The weighted losses; ``extent`` is (B, 1, 3)."""
        matches = assign(self._cost(prediction, targets, extent), targets.counts)
        matched = matches >= 0
        scene = torch.arange(matches.shape[1], device=matches.device)[:, None]
        chosen = scene, matches.clamp(min=0)

        terms = self._box_terms(prediction, targets.boxes[chosen], extent)
        box_count = reduce_mean(targets.present.sum().float()).clamp(min=1)
        losses = {name: (term * matched).sum() / box_count for name, term in terms.items()}

        labels = torch.where(matched, targets.labels[chosen], prediction.logits.shape[-1] - 1)
        weight = torch.where(matched, 1.0, self.background)
        entropy = _cross_entropy(prediction.logits, labels)
        losses['label'] = ((entropy * weight).sum((1, 2)) / weight.sum((1, 2))).sum()
        return {f'loss_{name}': self.weights[name] * loss for name, loss in losses.items()}

    @torch.no_grad()
    def _cost(self, prediction: SetPrediction, targets: Targets, extent: Tensor) -> Tensor:
        chances = prediction.logits.softmax(-1)
        found, true = prediction.boxes[..., None, :], targets.boxes[:, None]
        distance = ((found[..., :3] - true[..., :3]).abs() / extent[:, None]).sum(-1)
        return (
            self.costs['centre'] * distance
            - self.costs['label'] * chances.take_along_dim(targets.labels[None, :, None], dim=-1)
            - self.costs['objectness'] * (1 - chances[..., -1:])
            - self.costs['giou'] * giou(found, true, rotated=prediction.bins.shape[-1] > 1)
        )

    def _box_terms(
        self, prediction: SetPrediction, true: Tensor, extent: Tensor
    ) -> dict[str, Tensor]:
        """Each box loss per query, (L, B, Q), against its (L, B, Q, 7) true box."""
        bins = prediction.bins.shape[-1]
        turns = true[..., 6] * (bins / (2 * math.pi))
        nearest = (turns + 0.5).floor()
        true_bin = nearest.long() % bins
        residual = prediction.residuals.gather(-1, true_bin[..., None])[..., 0]
        error = (prediction.boxes - true).abs()
        terms = {
            'centre': (error[..., :3] / extent).sum(-1),
            'size': (error[..., 3:6] / extent).sum(-1),
            'bin': _cross_entropy(prediction.bins, true_bin),
            'residual': F.huber_loss(residual, 2 * (turns - nearest), reduction='none'),
        }
        if self.weights['giou']:
            terms['giou'] = 1 - giou(prediction.boxes, true, rotated=bins > 1)
        return terms


def _cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    return F.cross_entropy(logits.flatten(0, -2), labels.flatten(), reduction='none').view_as(
        labels
    )
