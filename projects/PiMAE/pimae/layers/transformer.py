"""The one attention, block and stack that every encoder and decoder here is made of."""

from typing import Any, Literal

import torch
import torch.nn.functional as F
from mmcv.cnn.bricks import DropPath
from torch import Tensor, nn

from pimae.layers.attention_kernels import attend
from pimae.layers.dropout import dropout

Activation = Literal['gelu', 'relu']


def _plus(x: Tensor, position: Tensor | None) -> Tensor:
    return x if position is None else x + position


def as_bias(mask: Tensor, dtype: torch.dtype) -> Tensor:
    """What to add to the logits: minus infinity where a boolean mask is true, or a float mask."""
    if mask.dtype != torch.bool:
        return mask
    return torch.zeros_like(mask, dtype=dtype).masked_fill_(mask, -torch.inf)


class Attention(nn.Module):
    """Multi-head attention. ``qkv`` packs queries, keys and values in that order."""

    def __init__(self, width: int, heads: int, dropout: float = 0.0, qkv_bias: bool = True):
        super().__init__()
        if width % heads:
            raise ValueError(f'width {width} is not a multiple of {heads} heads')
        self.heads = heads
        self.dropout = dropout
        self.qkv = nn.Linear(width, 3 * width, bias=qkv_bias)
        self.proj = nn.Linear(width, width)

    def forward(
        self, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None = None
    ) -> Tensor:
        """Attend from ``query`` (B, Q, C) to ``key`` and ``value`` (B, K, C).

        Args:
            mask: Broadcasts to (B, heads, Q, K). Boolean, ``True`` hiding the key from the
                query, or a float bias on the logits.
        """
        q, k, v = (
            x.unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for x in self._project(query, key, value)
        )
        return self.proj(self._attend(q, k, v, mask).transpose(1, 2).flatten(2))

    def _project(self, query: Tensor, key: Tensor, value: Tensor) -> tuple[Tensor, ...]:
        if query is key and key is value:
            return self.qkv(query).chunk(3, dim=-1)
        weights = self.qkv.weight.chunk(3)
        biases = (None,) * 3 if self.qkv.bias is None else self.qkv.bias.chunk(3)
        return tuple(map(F.linear, (query, key, value), weights, biases))

    def _attend(self, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None) -> Tensor:
        rate = self.dropout if self.training else 0.0
        return attend(q, k, v, None if mask is None else as_bias(mask, q.dtype), rate)


class FeedForward(nn.Module):
    """Two linear layers around an activation and dropout."""

    def __init__(
        self, width: int, hidden: int, activation: Activation = 'gelu', dropout: float = 0.0
    ):
        super().__init__()
        self.dropout = dropout
        self.fc1 = nn.Linear(width, hidden)
        self.activation = {'gelu': nn.GELU, 'relu': nn.ReLU}[activation]()
        self.fc2 = nn.Linear(hidden, width)

    def forward(self, x: Tensor) -> Tensor:
        return self.fc2(dropout(self.activation(self.fc1(x)), self.dropout, self.training))


class TransformerBlock(nn.Module):
    """Self-attention, optional cross-attention, then a feed-forward layer.

    Args:
        dropout: Rate on attention weights, the hidden layer and each residual branch.
        drop_path: Chance that a sample skips a residual branch.
        pre_norm: Normalise each branch's input (ViT) rather than each sum (DETR).
    """

    def __init__(
        self,
        width: int,
        heads: int,
        ffn_width: int,
        activation: Activation = 'gelu',
        dropout: float = 0.0,
        drop_path: float = 0.0,
        qkv_bias: bool = True,
        norm_eps: float = 1e-5,
        pre_norm: bool = True,
        cross_attention: bool = False,
    ):
        super().__init__()
        self.dropout = dropout
        self.pre_norm = pre_norm
        self.drop_path = DropPath(drop_path)
        self.attention_norm = nn.LayerNorm(width, eps=norm_eps)
        self.attention = Attention(width, heads, dropout, qkv_bias)
        self.cross_attention = None
        if cross_attention:
            self.cross_norm = nn.LayerNorm(width, eps=norm_eps)
            self.cross_attention = Attention(width, heads, dropout, qkv_bias)
        self.ffn_norm = nn.LayerNorm(width, eps=norm_eps)
        self.ffn = FeedForward(width, ffn_width, activation, dropout)

    def forward(
        self,
        x: Tensor,
        position: Tensor | None = None,
        mask: Tensor | None = None,
        memory: Tensor | None = None,
        memory_position: Tensor | None = None,
        memory_mask: Tensor | None = None,
    ) -> Tensor:
        """Update ``x`` (B, N, C), reading ``memory`` (B, M, C) through cross-attention.

        Position codes are added to queries and keys, never to values. Masks are
        :class:`Attention`'s.
        """
        value = self._enter(x, self.attention_norm)
        query = _plus(value, position)
        x = self._leave(x, self.attention(query, query, value, mask), self.attention_norm)
        if self.cross_attention is not None:
            assert memory is not None, 'a block with cross-attention needs a memory'
            query = _plus(self._enter(x, self.cross_norm), position)
            key = _plus(memory, memory_position)
            update = self.cross_attention(query, key, memory, memory_mask)
            x = self._leave(x, update, self.cross_norm)
        return self._leave(x, self.ffn(self._enter(x, self.ffn_norm)), self.ffn_norm)

    def _enter(self, x: Tensor, norm: nn.Module) -> Tensor:
        return norm(x) if self.pre_norm else x

    def _leave(self, x: Tensor, update: Tensor, norm: nn.Module) -> Tensor:
        x = x + self.drop_path(dropout(update, self.dropout, self.training))
        return x if self.pre_norm else norm(x)


class TransformerStack(nn.Module):
    """``depth`` blocks of one shape, with no final norm.

    Args:
        drop_path: The last block's rate; it rises linearly from 0 at the first.
        **block: The other arguments of :class:`TransformerBlock`.
    """

    def __init__(self, depth: int, drop_path: float = 0.0, **block: Any):
        super().__init__()
        self.blocks = nn.ModuleList(
            TransformerBlock(drop_path=drop_path * index / max(depth - 1, 1), **block)
            for index in range(depth)
        )

    def forward(self, x: Tensor, **context: Tensor | None) -> Tensor:
        """Pass ``x`` (B, N, C) through the blocks; ``context`` goes to each of them."""
        for block in self.blocks:
            x = block(x, **context)
        return x
