"""MonoDETR's blocks, around mmcv's deformable attention. Each normalises after the sum."""

from typing import NamedTuple

import torch
from mmcv.ops import multi_scale_deform_attn as host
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
        self.sampling = host.MultiScaleDeformableAttention(width, heads, levels, points)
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
        update = self._sample(x + position, reference, pyramid)
        x = self.sampling_norm(x + dropout(update, self.dropout, self.training))
        return self.ffn_norm(x + dropout(self.ffn(x), self.dropout, self.training))

    def _sample(self, query: Tensor, reference: Tensor, pyramid: Pyramid) -> Tensor:
        """mmcv's forward pass, which is slow as it broadcasts over an axis of two."""
        layers, shapes = self.sampling, torch.tensor(pyramid.shapes)
        samples = len(shapes) * layers.num_points
        if reference.shape[-1] == 2:
            cell = 1 / shapes.flip(1).repeat_interleave(layers.num_points, 0).flatten()
            step = cell.to(query.device, non_blocking=True)
        else:
            step = reference[:, :, None, 2:].tile(samples) / (2 * layers.num_points)
        offsets = layers.sampling_offsets(query).unflatten(2, (layers.num_heads, -1))
        places = reference[:, :, None, :2].tile(samples) + offsets * step
        weights = layers.attention_weights(query).view(*offsets.shape[:3], samples).softmax(-1)
        by_level = (*offsets.shape[:3], len(shapes), layers.num_points)
        sums = host.MultiScaleDeformableAttnFunction.apply(
            layers.value_proj(pyramid.tokens).unflatten(2, (layers.num_heads, -1)),
            shapes,
            shapes.prod(1).cumsum(0) - shapes.prod(1),
            places.view(*by_level, 2),
            weights.view(by_level),
            len(query),
        )
        return layers.output_proj(sums)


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
