"""MonoDETR's two encoders, side by side over one feature pyramid."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from mmdet.models.layers import SinePositionalEncoding
from torch import Tensor, nn

from pimae.layers.deformable import DeformableBlock, Pyramid
from pimae.models.necks.depth import DepthMap
from pimae.registry import MODELS


class EncodedImage(NamedTuple):
    """What the depth-aware decoder reads."""

    visual: Pyramid
    depth: DepthMap


@MODELS.register_module()
class DepthAwareEncoder(nn.Module):
    """A deformable visual encoder, and a depth predictor with its own encoder.

    Args:
        depth: Visual blocks.
        block: Arguments of a :class:`DeformableBlock`.
        predictor: Config of a :class:`DepthPredictor`.
    """

    def __init__(self, depth: int, block: dict, predictor: dict):
        super().__init__()
        self.position = SinePositionalEncoding(block['width'] // 2, normalize=True)
        self.level_codes = nn.Parameter(torch.randn(block['levels'], block['width']))
        self.blocks = nn.ModuleList(DeformableBlock(**block) for _ in range(depth))
        self.predictor = MODELS.build(predictor)

    def forward(self, levels: Sequence[Tensor]) -> EncodedImage:
        """Encode ``levels`` (B, C, H, W), the finest first."""
        positions = [self.position(None, level[:1]).flatten(2).mT for level in levels]
        position = torch.cat(list(map(torch.add, positions, self.level_codes)), dim=1)
        x = torch.cat([level.flatten(2).mT for level in levels], dim=1)
        cells = torch.cat([_cell_centres(level) for level in levels]).expand(len(x), -1, -1)
        shapes = [(level.shape[2], level.shape[3]) for level in levels]
        for block in self.blocks:
            x = block(x, position, cells, Pyramid(x, shapes))
        return EncodedImage(Pyramid(x, shapes), self.predictor(levels, positions[1]))


def _cell_centres(level: Tensor) -> Tensor:
    """The x and y (H * W, 2) of each cell, in fractions of the image."""
    y, x = ((torch.arange(size, device=level.device) + 0.5) / size for size in level.shape[2:])
    return torch.cartesian_prod(y, x).flip(1)
