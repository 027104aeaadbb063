"""A head for 3DETR's encoder that is made for short schedules.

It departs from 3DETR in three ways. Every token proposes a box, and the best become the queries.
Each decoder stage looks around a query's current box and corrects it. Several queries learn each
object, chosen by position rather than by Hungarian matching, so the matching never flickers.
"""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from mmdet.utils import reduce_mean
from mmengine.model import BaseModule
from torch import Tensor, nn

from pimae.layers.set_abstraction import PointPool
from pimae.layers.transformer import TransformerBlock
from pimae.models.backbones.threedetr import EncodedCloud
from pimae.models.boxes import Proposals, Targets, iou, to_box_frame
from pimae.ops import group, knn
from pimae.registry import MODELS

_CODE = 8  # centre, log size, and the sine and cosine of twice the yaw
_MARGIN = 0.05  # metres by which a token may miss its box, as surfaces are noisy
_PRIOR = 0.01  # every score before training


def _encode(boxes: Tensor) -> Tensor:
    turn = 2 * boxes[..., 6:]
    size = boxes[..., 3:6].clamp(min=0.01)
    return torch.cat([boxes[..., :3], size.log(), turn.sin(), turn.cos()], dim=-1)


def _decode(code: Tensor) -> Tensor:
    yaw = torch.atan2(code[..., 6:7], code[..., 7:]) / 2
    return torch.cat([code[..., :3], code[..., 3:6].clamp(max=4).exp(), yaw], dim=-1)


class Stage(NamedTuple):
    """One stage's boxes, in float32."""

    logits: Tensor  # (B, Q, C)
    code: Tensor  # (B, Q, 8)
    tokens: Tensor  # (B, Q), the token that each box started from


class _Refiner(nn.Module):
    """Update queries from the tokens around their boxes' centres, and from each other."""

    def __init__(self, neighbours: int, block: dict):
        super().__init__()
        width = block['width']
        self.neighbours = neighbours
        self.pool = PointPool(width, (width, width))
        self.box_code = nn.Sequential(nn.Linear(_CODE, width), nn.ReLU(), nn.Linear(width, width))
        self.block = TransformerBlock(**block)

    def forward(self, x: Tensor, code: Tensor, centres: Tensor, memory: Tensor) -> Tensor:
        middle = code[..., :3].contiguous()
        near = knn(middle, centres, self.neighbours).indices
        seen = self.pool(group(centres, near) - middle[:, :, None], memory, near)
        nearness = -torch.cdist(middle, middle)[:, None]
        return self.block(x + seen + self.box_code(code), mask=nearness)


@MODELS.register_module()
class RefiningHead(BaseModule):
    """Propose a box per token, and refine the best. Yaw is found up to a half turn.

    Args:
        block: Arguments of each stage's :class:`TransformerBlock`, as wide as the tokens.
        stages: How often the boxes are refined.
        neighbours: Tokens that a query reads in each stage.
        box_weight: Of the L1 loss on boxes, against 1 for the scores.
    """

    def __init__(
        self,
        num_classes: int,
        num_queries: int,
        block: dict,
        stages: int = 2,
        neighbours: int = 16,
        box_weight: float = 0.5,
    ):
        super().__init__()
        width = block['width']
        self.num_queries = num_queries
        self.box_weight = box_weight
        self.norm = nn.LayerNorm(width)
        self.refiners = nn.ModuleList(_Refiner(neighbours, block) for _ in range(stages))
        self.heads = nn.ModuleList()
        for _ in range(stages + 1):
            output = nn.Linear(width, _CODE + num_classes)
            nn.init.normal_(output.weight, std=0.01)
            nn.init.zeros_(output.bias[:_CODE])
            nn.init.constant_(output.bias[_CODE:], math.log(_PRIOR / (1 - _PRIOR)))
            hidden = nn.LayerNorm(width), nn.Linear(width, width), nn.ReLU()
            self.heads.append(nn.Sequential(*hidden, output))

    def forward(self, cloud: EncodedCloud) -> list[Stage]:
        """The tokens' proposals, then each refinement of the best of them."""
        memory = self.norm(cloud.features)
        output = self.heads[0](memory).float()
        logits = output[..., _CODE:]
        code = output[..., :_CODE] + F.pad(cloud.centres, (0, _CODE - 3))
        tokens = torch.arange(code.shape[1], device=code.device).expand(code.shape[:2])
        stages = [Stage(logits, code, tokens)]

        tokens = logits.amax(-1).topk(self.num_queries).indices
        x, code = group(memory, tokens), group(code, tokens)
        for refiner, head in zip(self.refiners, self.heads[1:], strict=True):
            x = refiner(x, code.detach(), cloud.centres, memory)
            output = head(x).float()
            code = code.detach() + output[..., :_CODE]
            stages.append(Stage(output[..., _CODE:], code, tokens))
        return stages

    def loss(self, cloud: EncodedCloud, targets: Targets) -> dict[str, Tensor]:
        """A focal loss towards each box's IoU, and an L1 loss on its code, summed over stages."""
        owners, shares = _own_tokens(cloud.centres, targets)
        score_losses, box_losses = [], []
        for logits, code, tokens in self(cloud):
            owner, share = owners.gather(1, tokens), shares.gather(1, tokens)
            true = group(targets.boxes, owner)
            total = reduce_mean(share.sum()).clamp(min=1)
            box_losses.append(((code - _encode(true)).abs().sum(-1) * share).sum() / total)

            # Half of the goal is there from the start, when no box overlaps its object yet.
            quality = (1 + iou(_decode(code.detach()), true)) / 2 * (share > 0)
            label = targets.labels.gather(1, owner)
            goal = torch.zeros_like(logits).scatter(-1, label[..., None], quality[..., None])
            focal = F.binary_cross_entropy_with_logits(logits, goal, reduction='none')
            focal = (focal * (logits.sigmoid() - goal).square()).sum(-1)
            score_losses.append((focal * torch.where(share > 0, share, 1.0)).sum() / total)
        return {
            'loss_score': torch.stack(score_losses).sum(),
            'loss_box': self.box_weight * torch.stack(box_losses).sum(),
        }

    def propose(self, cloud: EncodedCloud) -> Proposals:
        """The last stage's boxes and scores."""
        last = self(cloud)[-1]
        scores = last.logits.sigmoid()
        return Proposals(_decode(last.code), scores.amax(-1), scores)


def _own_tokens(centres: Tensor, targets: Targets) -> tuple[Tensor, Tensor]:
    """Give each token to the box that it is deepest in. A box with none takes its nearest.

    Returns:
        (B, N) indices of boxes, and (B, N) weights: 0 for the background, and less for each token
        of a large object, so that beds do not drown out chairs.
    """
    boxes, present = targets.boxes[:, None], targets.present[:, None]
    offsets = to_box_frame(centres[:, :, None] - boxes[..., :3], boxes[..., 6])
    depth = (offsets.abs() / (boxes[..., 3:6] / 2 + _MARGIN)).amax(-1)
    claims = (depth <= depth.amin(1, keepdim=True).clamp(min=1)) & present
    owners = depth.masked_fill(~claims, torch.inf).argmin(-1)
    owned = claims.any(-1).float()
    sizes = torch.zeros_like(targets.boxes[..., 0]).scatter_add(1, owners, owned)
    return owners, owned * (8 / sizes.gather(1, owners).clamp(min=1)).sqrt()
