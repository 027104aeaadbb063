"""MonoDETR's blocks, around mmcv's deformable attention. Each normalises after the sum."""

from itertools import accumulate
from typing import NamedTuple

import torch
from mmcv.ops import MultiScaleDeformableAttention
from torch import Tensor, nn

from pimae.layers.dropout import dropout
from pimae.layers.encoder import init_xavier
from pimae.layers.transformer import Attention, FeedForward


class Pyramid(NamedTuple):
    """Feature maps of V levels, laid end to end."""

    tokens: Tensor  # (B, N, C)
    shapes: list[tuple[int, int]]  # rows and columns of each level


class DeformableBlock(nn.Module):
    """Deformable attention to a pyramid, then a feed-forward layer.

    Args:
        points: Samples per head and level.
    """

    def __init__(
        self, width: int, heads: int, ffn_width: int, dropout: float, levels: int, points: int = 4
    ):
        super().__init__()
        self.dropout = dropout
        self.sampling = MultiScaleDeformableAttention(
            width, heads, levels, points, dropout=dropout, batch_first=True
        )
        self.sampling_norm = nn.LayerNorm(width)
        self.ffn = FeedForward(width, ffn_width, 'relu', dropout)
        self.ffn_norm = nn.LayerNorm(width)
        init_xavier(self.ffn)

    def forward(self, x: Tensor, position: Tensor, reference: Tensor, pyramid: Pyramid) -> Tensor:
        """Update ``x`` (B, Q, C) from samples of the pyramid around each ``reference``.

        Args:
            reference: In fractions of the image: points (B, Q, 2), whose samples are offset in
                cells of each level, or centres and sizes (B, Q, 4), whose offsets follow the size.
        """
        shapes = torch.tensor(pyramid.shapes)
        reference = reference[:, :, None].expand(-1, -1, len(shapes), -1)
        if reference.shape[-1] == 2:
            # The box that makes an offset of 1 a cell. With boxes, mmcv lets the shapes stay on
            # the host, where it reads them.
            cell = (2 * self.sampling.num_points / shapes.flip(1)).to(x.device, non_blocking=True)
            reference = torch.cat([reference, cell.expand_as(reference)], dim=-1)
        starts = [0, *accumulate(rows * columns for rows, columns in pyramid.shapes[:-1])]
        x = self.sampling(  # which adds its own dropout and residual
            x,
            value=pyramid.tokens,
            query_pos=position,
            reference_points=reference,
            spatial_shapes=shapes,
            level_start_index=torch.tensor(starts),
        )
        x = self.sampling_norm(x)
        return self.ffn_norm(x + dropout(self.ffn(x), self.dropout, self.training))


class DepthAwareBlock(nn.Module):
    """Attention to depth tokens, then among queries, then a :class:`DeformableBlock`."""

    def __init__(
        self, width: int, heads: int, ffn_width: int, dropout: float, levels: int, points: int = 4
    ):
        super().__init__()
        self.dropout = dropout
        self.depth_attention = Attention(width, heads, dropout)
        self.depth_norm = nn.LayerNorm(width)
        self.attention = Attention(width, heads, dropout)
        self.attention_norm = nn.LayerNorm(width)
        init_xavier(self)
        self.visual = DeformableBlock(width, heads, ffn_width, dropout, levels, points)

    def forward(
        self,
        x: Tensor,
        position: Tensor,
        reference: Tensor,
        pyramid: Pyramid,
        depth_tokens: Tensor,
        groups: int,
    ) -> Tensor:
        """Update queries ``x`` (B, groups * Q, C), which see only those of their own group."""
        update = self.depth_attention(x, depth_tokens, depth_tokens)
        x = self.depth_norm(x + dropout(update, self.dropout, self.training))
        query, value = (y.reshape(len(x) * groups, -1, x.shape[2]) for y in (x + position, x))
        update = self.attention(query, query, value).view_as(x)
        x = self.attention_norm(x + dropout(update, self.dropout, self.training))
        return self.visual(x, position, reference, pyramid)
