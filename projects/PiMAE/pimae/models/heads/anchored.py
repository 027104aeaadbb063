"""A decoder and head for DETR that learn in a few epochs rather than hundreds.

Every image token proposes a box, and the best become the queries, as in two-stage Deformable DETR.
Each block attends around a query's current box and corrects it. The proposals are taught several
to an object, by position; the blocks keep DETR's one-to-one matching, so there is no NMS.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import torch
import torch.nn.functional as F
from mmdet.structures import DetDataSample
from mmdet.structures.bbox import bbox_cxcywh_to_xyxy
from mmengine.structures import InstanceData
from torch import Tensor, nn

from pimae.layers.transformer import TransformerBlock
from pimae.models.losses.image_boxes import (
    ImageTargets,
    box_losses,
    match,
    overlaps,
    pad_image_targets,
    per_object,
)
from pimae.ops import group
from pimae.registry import MODELS

_ANCHOR_SIZE = 0.3  # of the image
_PRIOR = 0.01  # every score before training
_TOKENS_PER_OBJECT = 4


class Memory(NamedTuple):
    """The encoded image."""

    tokens: Tensor  # (B, N, width)
    position: Tensor  # (B, N, width)
    centres: Tensor  # (N, 2) x and y, as fractions of the image


class Stage(NamedTuple):
    """One stage's predictions, in float32."""

    logits: Tensor  # (..., Q, C)
    boxes: Tensor  # (..., Q, 4) centre and size, as fractions of the image


class _Predictor(nn.Sequential):
    """Scores, and a correction of each box in units of its size."""

    def __init__(self, width: int, num_classes: int):
        output = nn.Linear(width, 4 + num_classes)
        nn.init.normal_(output.weight, std=0.01)
        nn.init.zeros_(output.bias[:4])
        nn.init.constant_(output.bias[4:], math.log(_PRIOR / (1 - _PRIOR)))
        super().__init__(nn.LayerNorm(width), nn.Linear(width, width), nn.ReLU(), output)

    def correct(self, x: Tensor, boxes: Tensor) -> Stage:
        output = self(x).float()
        centre, size = boxes.chunk(2, dim=-1)
        shift, growth = output[..., :2] * size / 2, output[..., 2:4].clamp(-3, 3).exp()
        return Stage(output[..., 4:], torch.cat([centre + shift, size * growth], dim=-1))


class _Refiner(nn.Module):
    """Update queries from each other, and from the tokens in and around their boxes."""

    def __init__(self, block: dict):
        super().__init__()
        width = block['width']
        self.embed = nn.Sequential(nn.Linear(6, width), nn.ReLU(), nn.Linear(width, width))
        self.block = TransformerBlock(cross_attention=True, **block)

    def forward(self, x: Tensor, stage: Stage, memory: Memory) -> Tensor:
        boxes, score = stage.boxes.detach(), stage.logits.detach().sigmoid().amax(-1, keepdim=True)
        iou = overlaps(boxes, boxes, 'iou')
        # Told how far a better box covers it, a duplicate soon learns to keep quiet.
        covered = (iou * (score.mT > score)).amax(-1, keepdim=True)
        offsets = (memory.centres - boxes[..., None, :2]) / boxes[..., None, 2:]
        return self.block(
            x + self.embed(2 * torch.cat([boxes, score, covered], dim=-1) - 1),
            mask=4 * iou[:, None],
            memory=memory.tokens,
            memory_position=memory.position,
            memory_mask=-4 * offsets.square().sum(-1)[:, None],
        )


@MODELS.register_module()
class AnchoredHead(nn.Module):
    """The head of ``pimae.AnchoredDETR``. A score estimates the box's IoU with its object.

    Args:
        block: Arguments of each :class:`TransformerBlock`, as wide as the tokens.
        weights: Of ``label``, ``l1`` and ``giou``, in the matching and in the loss.
        test_cfg: ``max_per_img``, the number of pairs of query and class to return.
    """

    def __init__(
        self,
        num_classes: int,
        num_queries: int,
        depth: int,
        block: dict,
        weights: dict[str, float],
        test_cfg: dict,
        train_cfg: Any = None,  # mmdet's detectors always pass one
    ):
        super().__init__()
        self.num_queries = num_queries
        self.weights = weights
        self.max_per_img = test_cfg['max_per_img']
        self.refiners = nn.ModuleList(_Refiner(block) for _ in range(depth))
        self.predictors = nn.ModuleList(
            _Predictor(block['width'], num_classes) for _ in range(depth + 1)
        )

    def forward(self, memory: Memory) -> list[Stage]:
        """The tokens' proposals, then each block's refinement of the best of them."""
        first, *others = cast(Sequence[_Predictor], self.predictors)
        stages = [first.correct(memory.tokens, F.pad(memory.centres, (0, 2), value=_ANCHOR_SIZE))]
        best = stages[0].logits.amax(-1).topk(min(self.num_queries, len(memory.centres))).indices
        x, stage = group(memory.tokens, best), Stage(*(group(part, best) for part in stages[0]))
        for refiner, predictor in zip(self.refiners, others, strict=True):
            x = refiner(x, stage, memory)
            stage = predictor.correct(x, stage.boxes.detach())
            stages.append(stage)
        return stages

    def loss(self, memory: Memory, batch_data_samples: Sequence[DetDataSample]) -> dict:
        """The weighted losses, each summed over the proposals and the blocks."""
        targets = pad_image_targets(
            [sample.gt_instances for sample in batch_data_samples],
            [sample.metainfo for sample in batch_data_samples],
        )
        proposed, *refined = self(memory)
        dense = Stage(proposed.logits[None], proposed.boxes[None])
        blocks = Stage(*map(torch.stack, zip(*refined, strict=True)))
        matches = match(blocks.logits.sigmoid(), blocks.boxes, targets, self.weights)
        first = _losses(dense, targets, _own_tokens(memory.centres, targets)[None])
        later = _losses(blocks, targets, matches)
        return {f'loss_{name}': self.weights[name] * (first[name] + later[name]) for name in first}

    def predict(
        self, memory: Memory, batch_data_samples: Sequence[DetDataSample], rescale: bool = True
    ) -> list[InstanceData]:
        """Each image's ``bboxes``, ``scores`` and ``labels``; ``rescale`` undoes its resizing."""
        logits, boxes = self(memory)[-1]
        scores, best = logits.flatten(1).sigmoid().topk(min(self.max_per_img, logits[0].numel()))
        corners = bbox_cxcywh_to_xyxy(group(boxes, best // logits.shape[-1])).clamp(0, 1)
        shapes = [s.ori_shape if rescale else s.img_shape for s in batch_data_samples]
        corners = corners * corners.new_tensor([shape[1::-1] * 2 for shape in shapes])[:, None]
        found = zip(corners, scores, best % logits.shape[-1], strict=True)
        return [InstanceData(bboxes=b, scores=s, labels=label) for b, s, label in found]


def _own_tokens(centres: Tensor, targets: ImageTargets) -> Tensor:
    """Each object claims its nearest tokens. Returns each token's (B, N) nearest claimant or -1."""
    distance = (centres[:, None] - targets.boxes[:, None, :, :2]).norm(dim=-1)
    count = min(_TOKENS_PER_OBJECT, len(centres))
    reach = distance.topk(count, dim=1, largest=False).values[:, -1:]
    claims = (distance <= reach) & (targets.labels[:, None] >= 0)
    return torch.where(claims.any(-1), distance.masked_fill(~claims, torch.inf).argmin(-1), -1)


def _losses(stages: Stage, targets: ImageTargets, matches: Tensor) -> dict[str, Tensor]:
    """A focal loss towards each box's IoU, and DETR's box losses, for ``matches`` (L, B, Q)."""
    logits, boxes = stages
    true, labels = targets.take(matches)
    matched = labels >= 0
    l1, giou = box_losses(boxes, true, matched)
    # Half of the goal is there from the start, when no box fits its object yet.
    quality = (1 + overlaps(boxes.detach(), true, 'iou', aligned=True)) / 2 * matched
    goal = torch.zeros_like(logits).scatter(-1, labels.clamp(min=0)[..., None], quality[..., None])
    entropy = F.binary_cross_entropy_with_logits(logits, goal, reduction='none')
    focal = (entropy * (logits.sigmoid() - goal).square()).sum(-1)
    return dict(label=per_object(focal, matched), l1=l1, giou=giou)
