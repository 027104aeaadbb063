"""MonoDETR's matching and losses, for all decoder blocks and query groups at once."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from mmdet.models.losses.focal_loss import py_sigmoid_focal_loss
from mmdet.structures.bbox import bbox_overlaps
from mmdet.utils import reduce_mean
from torch import Tensor, nn

from pimae.models.losses.set_prediction import assign
from pimae.models.monocular import Code
from pimae.models.necks.depth import DepthMap
from pimae.registry import MODELS

_ALPHA, _GAMMA = 0.25, 2  # of both focal losses
_NEVER = 1e4  # The cost of padding, which so gets only the queries that are left over.


class MonoPrediction(NamedTuple):
    """What queries (...) predict, in float32. The first four fields are those of a ``Code``."""

    centres: Tensor
    sides: Tensor
    depths: Tensor
    sizes: Tensor
    logits: Tensor  # (..., C), one sigmoid a class
    log_scales: Tensor  # (...) of the Laplace distribution of the depth's error
    bins: Tensor  # (..., A) logits of the angle's bin; bin a is centred on 2 pi a / A
    residuals: Tensor  # (..., A) from each bin's centre, in radians

    def code(self) -> Code:
        """The objects, each at its likeliest angle."""
        best = self.bins.argmax(-1, keepdim=True)
        angles = best * (2 * math.pi / self.bins.shape[-1]) + self.residuals.gather(-1, best)
        return Code(self.centres, self.sides, self.depths, self.sizes, angles[..., 0])


class MonoTargets(NamedTuple):
    """A batch's true objects, padded to the most in any image, and to at least one."""

    code: Code  # (B, T)
    labels: Tensor  # (B, T)
    present: Tensor  # (B, T), False for padding and for objects that the view cannot express


@MODELS.register_module()
class MonoDETRLoss(nn.Module):
    """Match each block's and group's queries to the objects by their 2D fit, and sum the blocks.

    Args:
        costs: Weights in the matching: ``label``, ``centre``, ``sides`` and ``giou``.
        weights: Of the losses: those four, ``size``, ``angle``, ``depth`` and ``depth_map``.
        foreground: In the depth map, the weight of a cell inside a 2D box.
    """

    def __init__(self, costs: dict[str, float], weights: dict[str, float], foreground: float = 13):
        super().__init__()
        self.costs = costs
        self.weights = weights
        self.foreground = foreground

    def forward(
        self, prediction: MonoPrediction, depth: DepthMap, targets: MonoTargets, groups: int
    ) -> dict[str, Tensor]:
        """The weighted losses of a prediction (L, B, groups * Q)."""
        matches = self._match(prediction, targets, groups)
        image = torch.arange(matches.shape[1], device=matches.device)[:, None]
        chosen = image, matches.clamp(min=0)
        matched = (matches >= 0) & targets.present[chosen]

        terms = _object_terms(prediction, Code(*(x[chosen] for x in targets.code)), matched)
        sums = {name: torch.where(matched, term, 0).sum() for name, term in terms.items()}
        classes = torch.arange(prediction.logits.shape[-1], device=matches.device)
        hot = (targets.labels[chosen][..., None] == classes) & matched[..., None]
        sums['label'] = _focal(prediction.logits, hot).sum()
        count = reduce_mean(targets.present.sum().float() * groups).clamp(min=1)
        losses = {name: total / count for name, total in sums.items()}
        losses['depth_map'] = self._depth_map_loss(depth, targets)
        return {f'loss_{name}': self.weights[name] * loss for name, loss in losses.items()}

    @torch.no_grad()
    def _match(self, prediction: MonoPrediction, targets: MonoTargets, groups: int) -> Tensor:
        """Each query's object or -1, (L, B, groups * Q)."""
        found, true = prediction.code(), targets.code
        logits = prediction.logits.take_along_dim(targets.labels[None, :, None], dim=-1)
        ones = torch.ones_like(logits)
        true_corners = true.corners().expand(len(logits), -1, -1, -1)
        terms = {
            'label': _focal(logits, ones) - _focal(logits, 1 - ones),
            'centre': (found.centres[..., None, :] - true.centres[:, None]).abs().sum(-1),
            'sides': (found.sides[..., None, :] - true.sides[:, None]).abs().sum(-1),
            'giou': -bbox_overlaps(found.corners(), true_corners, 'giou', eps=1e-12),
        }
        cost = torch.stack([self.costs[name] * term for name, term in terms.items()]).sum(0)
        cost = torch.where(targets.present[:, None], cost, _NEVER)
        blocks, images, _, objects = cost.shape
        per_group = cost.view(blocks, images * groups, -1, objects)
        return assign(per_group, [objects] * (images * groups)).view(blocks, images, -1)

    def _depth_map_loss(self, depth: DepthMap, targets: MonoTargets) -> Tensor:
        painted = paint_depths(targets, *depth.expected.shape[1:])
        true_bin = torch.bucketize(painted, depth.bins[1:], right=True)
        log_chance = depth.logits.log_softmax(1).gather(1, true_bin[:, None])[:, 0]
        focal = -_ALPHA * (1 - log_chance.exp()) ** _GAMMA * log_chance
        return (focal * torch.where(painted.isfinite(), self.foreground, 1)).mean()


def paint_depths(targets: MonoTargets, rows: int, columns: int) -> Tensor:
    """The depth (B, rows, columns) of the nearest object whose 2D box enters each cell, or inf."""
    left, top, right, bottom = targets.code.corners()[..., None, None].unbind(2)
    column = torch.arange(columns, device=left.device)
    row = torch.arange(rows, device=left.device)[:, None]
    across = (column + 1 > left * columns) & (column < right * columns)
    down = (row + 1 > top * rows) & (row < bottom * rows) & targets.present[..., None, None]
    return torch.where(across & down, targets.code.depths[..., None, None], torch.inf).amin(1)


def _object_terms(found: MonoPrediction, true: Code, matched: Tensor) -> dict[str, Tensor]:
    """Each loss per query, (L, B, Q), against that query's true object."""
    giou = bbox_overlaps(found.code().corners(), true.corners(), 'giou', True, eps=1e-12)
    depth_error = (found.depths - true.depths).abs()

    # Relative errors steer the size, scaled so that each block's sum is that of the plain ones.
    error = (found.sizes - true.sizes).abs() * matched[..., None]
    relative = (error / true.sizes.clamp(min=1e-3)).sum(-1)
    scale = error.sum((1, 2, 3)) / relative.sum((1, 2)).clamp(min=1e-12)

    bin_width = 2 * math.pi / found.bins.shape[-1]
    nearest = (true.angles / bin_width + 0.5).floor()
    true_bin = nearest.long()[..., None] % found.bins.shape[-1]
    entropy = -F.log_softmax(found.bins, dim=-1).gather(-1, true_bin)[..., 0]
    residual = found.residuals.gather(-1, true_bin)[..., 0]
    return {
        'centre': (found.centres - true.centres).abs().sum(-1),
        'sides': (found.sides - true.sides).abs().sum(-1),
        'giou': 1 - giou,
        'size': relative * scale.detach()[:, None, None],
        'angle': entropy + (residual - (true.angles - nearest * bin_width)).abs(),
        'depth': math.sqrt(2) * (-found.log_scales).exp() * depth_error + found.log_scales,
    }


def _focal(logits: Tensor, hot: Tensor) -> Tensor:
    return py_sigmoid_focal_loss(logits, hot, gamma=_GAMMA, alpha=_ALPHA, reduction='none')
