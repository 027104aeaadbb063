"""MonoDETR's depth-aware decoder and its heads."""

import copy

import torch
import torch.nn.functional as F
from mmdet.models.layers import MLP, inverse_sigmoid
from mmengine.model import bias_init_with_prob
from torch import Tensor, nn

from pimae.layers.deformable import DepthAwareBlock
from pimae.models.losses.monodetr import MonoPrediction, MonoTargets
from pimae.models.necks.depth_aware import EncodedImage
from pimae.registry import MODELS


class ObjectHeads(nn.Module):
    """One decoder block's guess at each query's object."""

    def __init__(self, width: int, num_classes: int, angle_bins: int):
        super().__init__()
        self.label = nn.Linear(width, num_classes)
        nn.init.constant_(self.label.bias, bias_init_with_prob(0.01))
        self.box = MLP(width, width, 6, 3)
        self.size = MLP(width, width, 3, 2)
        self.angle = MLP(width, width, 2 * angle_bins, 2)
        self.depth = MLP(width, width, 2, 2)

    def forward(
        self, x: Tensor, prior: Tensor, depth_map: Tensor, focal: float, height: int
    ) -> MonoPrediction:
        """Predict from queries ``x`` (B, Q, C).

        Args:
            prior: Logits (B, Q, 6) of the centres and sides to refine.
            depth_map: Expected depths (B, H, W).
            focal, height: The nominal focal length and the input's height, in pixels.
        """
        centres, sides = (self.box(x) + prior).sigmoid().split([2, 4], dim=-1)
        sizes = self.size(x)
        logit, log_scales = self.depth(x).unbind(-1)
        regressed = 1 / (logit.sigmoid() + 1e-6) - 1
        geometric = focal * sizes[..., 1] / (sides[..., 2:].sum(-1) * height).clamp(min=1)
        grid = 2 * centres.detach()[:, None] - 1
        mapped = F.grid_sample(depth_map[:, None], grid, align_corners=True)[:, 0, 0]
        depths = (regressed + geometric + mapped) / 3
        bins, residuals = self.angle(x).chunk(2, dim=-1)
        return MonoPrediction(
            centres, sides, depths, sizes, self.label(x), log_scales, bins, residuals
        )


@MODELS.register_module()
class MonoDETRHead(nn.Module):
    """Decode one object per query, each block refining the last one's 2D box.

    Args:
        depth: Decoder blocks.
        block: Arguments of a :class:`DepthAwareBlock`.
        loss: Config of a :class:`MonoDETRLoss`.
        groups: Sets of ``num_queries`` that train side by side, each matched on its own.
            Only the first one predicts.
    """

    def __init__(
        self,
        num_classes: int,
        num_queries: int,
        depth: int,
        block: dict,
        loss: dict,
        groups: int = 1,
        angle_bins: int = 12,
    ):
        super().__init__()
        width = block['width']
        self.groups = groups
        # Each query's position code, then its content.
        self.queries = nn.Parameter(torch.randn(groups, num_queries, 2 * width))
        self.reference = nn.Linear(width, 2)
        nn.init.xavier_uniform_(self.reference.weight)
        nn.init.zeros_(self.reference.bias)
        self.blocks = nn.ModuleList(DepthAwareBlock(**block) for _ in range(depth))
        first = ObjectHeads(width, num_classes, angle_bins)
        self.heads = nn.ModuleList([first, *(copy.deepcopy(first) for _ in range(depth - 1))])
        nn.init.constant_(first.box.layers[-1].bias[2:], -2)
        self.criterion = MODELS.build(loss)

    def forward(
        self, image: EncodedImage, focal: float, height: int, groups: int = 1
    ) -> MonoPrediction:
        """Every block's prediction, (L, B, groups * Q). See :class:`ObjectHeads` for the rest."""
        queries = self.queries[:groups].flatten(0, 1).expand(len(image.depth.tokens), -1, -1)
        position, x = queries.chunk(2, dim=-1)
        # bfloat16 would round a centre by pixels, and a depth by decimetres.
        exact = torch.autocast(x.device.type, enabled=False)
        with exact:
            reference = self.reference(position).sigmoid()
        prior = F.pad(inverse_sigmoid(reference), (0, 4))
        predictions = []
        for block, heads in zip(self.blocks, self.heads, strict=True):
            x = block(x, position, reference, image.visual, image.depth.tokens, groups)
            with exact:
                predictions.append(heads(x.float(), prior, image.depth.expected, focal, height))
            centres, sides = predictions[-1].centres.detach(), predictions[-1].sides.detach()
            reference = torch.cat([centres, sides[..., ::2] + sides[..., 1::2]], dim=-1)
            prior = inverse_sigmoid(torch.cat([centres, sides], dim=-1))
        return MonoPrediction(*map(torch.stack, zip(*predictions, strict=True)))

    def loss(
        self, image: EncodedImage, focal: float, height: int, targets: MonoTargets
    ) -> dict[str, Tensor]:
        """The weighted losses of every group."""
        prediction = self(image, focal, height, self.groups)
        return self.criterion(prediction, image.depth, targets, self.groups)
