"""3DETR's decoder and box heads (Misra et al. 2021, section 3)."""

import math
from collections.abc import Sequence

import torch
from mmengine.model import BaseModule
from torch import Tensor, nn

from pimae.layers.encoder import init_xavier
from pimae.layers.set_abstraction import NormedLinear
from pimae.layers.transformer import TransformerStack
from pimae.models.backbones.threedetr import EncodedCloud
from pimae.models.boxes import Proposals, Targets
from pimae.models.losses.set_prediction import SetPrediction
from pimae.registry import MODELS


class FourierCode(nn.Module):
    """Sines, then cosines, of fixed random projections of positions in the unit cube."""

    frequencies: Tensor

    def __init__(self, width: int):
        super().__init__()
        self.register_buffer('frequencies', torch.randn(3, width // 2))

    def forward(self, unit_xyz: Tensor) -> Tensor:
        # Not a matrix product, which mixed precision would round to a tenth of a radian.
        phases = (2 * math.pi * unit_xyz[..., None] * self.frequencies).sum(-2)
        return torch.cat([phases.sin(), phases.cos()], dim=-1)


@MODELS.register_module()
class ThreeDETRHead(BaseModule):
    """Decode one box per query, after every decoder block.

    Args:
        in_width: Of the encoder's tokens.
        decoder: Arguments of a :class:`TransformerStack`.
        loss: Config of a :class:`SetPredictionLoss`.
        angle_bins: 1 makes every box axis-aligned.
        projection_depth: Layers between encoder and decoder.
        dropout: Rate in the box heads.
    """

    def __init__(
        self,
        num_classes: int,
        num_queries: int,
        in_width: int,
        decoder: dict,
        loss: dict,
        angle_bins: int = 12,
        projection_depth: int = 3,
        dropout: float = 0.3,
    ):
        super().__init__()
        width = decoder['width']
        self.num_queries = num_queries
        self.projection = nn.Sequential(
            *(NormedLinear(width if i else in_width, width) for i in range(projection_depth))
        )
        self.position = FourierCode(width)
        self.query_projection = nn.Sequential(
            nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU()
        )
        self.decoder = TransformerStack(**decoder, cross_attention=True)
        init_xavier(self.decoder)
        self.norm = nn.LayerNorm(width)
        outputs = dict(label=num_classes + 1, centre=3, size=3, bin=angle_bins, residual=angle_bins)
        self.heads = nn.ModuleDict()
        for name, count in outputs.items():
            hidden = [NormedLinear(width, width, dropout) for _ in range(2)]
            self.heads[name] = nn.Sequential(*hidden, nn.Linear(width, count))
        self.criterion = MODELS.build(loss)

    def forward(self, cloud: EncodedCloud) -> SetPrediction:
        """The boxes of every block when training, and otherwise of the last."""
        memory = self.projection(cloud.features)
        position = self.position((cloud.centres - cloud.low) / cloud.extent)
        # The tokens are in farthest-point order, so the first ones are a farthest-point sample.
        query_position = self.query_projection(position[:, : self.num_queries])
        x = torch.zeros_like(query_position, dtype=torch.float32)
        states = []
        for block in self.decoder.blocks:
            x = block(x, query_position, memory=memory, memory_position=position)
            states.append(x)
        return self._decode(states if self.training else states[-1:], cloud)

    def _decode(self, states: Sequence[Tensor], cloud: EncodedCloud) -> SetPrediction:
        x = self.norm(torch.stack(list(states)))
        logits, offset, size, bins, residuals = (head(x).float() for head in self.heads.values())
        centre = cloud.centres[:, : self.num_queries] + offset.sigmoid() - 0.5
        if bins.shape[-1] == 1:
            yaw = torch.zeros_like(bins)
        else:
            best = bins.argmax(-1, keepdim=True)
            yaw = (2 * best + residuals.gather(-1, best)) * (math.pi / bins.shape[-1])
            yaw = torch.where(yaw > math.pi, yaw - 2 * math.pi, yaw)
        boxes = torch.cat([centre, size.sigmoid() * cloud.extent, yaw], dim=-1)
        return SetPrediction(logits, boxes, bins, residuals)

    def loss(self, cloud: EncodedCloud, targets: Targets) -> dict[str, Tensor]:
        """The weighted losses, each summed over the blocks."""
        return self.criterion(self(cloud), targets, cloud.extent)

    def propose(self, cloud: EncodedCloud) -> Proposals:
        """The last block's boxes and scores."""
        prediction = self(cloud)
        chances = prediction.logits[-1].softmax(-1)
        objectness = 1 - chances[..., -1]
        return Proposals(
            prediction.boxes[-1], objectness, chances[..., :-1] * objectness[..., None]
        )
