"""Quicker forward and backward passes for torch's layers inside the hosts' models."""

from functools import reduce
from typing import Any, TypeVar

import torch
import torch.nn.functional as F
from mmcv.cnn import bricks
from torch import Tensor, nn

from pimae.layers.attention_kernels import attend
from pimae.layers.dropout import dropout
from pimae.layers.transformer import as_bias
from pimae.ops.parallel import spread, suits_loops

Model = TypeVar('Model', bound=nn.Module)

_FEWEST_CHANNELS = 128  # With fewer, oneDNN's own gradient of the weights is as quick.
_PIXELS_IN_CACHE = 512


def use_stand_ins(model: Model) -> Model:
    """Change the class of each layer that has a stand-in. Its tensors and their names stay."""
    classes: dict[type, type] = {nn.Conv2d: Conv2d, nn.MultiheadAttention: MultiheadAttention}
    classes |= dict.fromkeys((nn.Dropout, bricks.Dropout), Dropout)
    for layer in model.modules():
        layer.__class__ = classes.get(type(layer), type(layer))
    return model


class Dropout(nn.Dropout):
    def forward(self, x: Tensor) -> Tensor:
        return dropout(x, self.p, self.training)


class MultiheadAttention(nn.MultiheadAttention):
    """As mmcv calls it. mmcv asks for the weights only to drop them, which rules out fusing."""

    def forward(self, query: Tensor, key: Tensor, value: Tensor, **masks: Any) -> Any:  # type: ignore[override]
        plain = self._qkv_same_embed_dim and self.bias_k is None and not self.add_zero_attn
        if not plain or self.in_proj_bias is None or masks.get('attn_mask') is not None:
            return super().forward(query, key, value, need_weights=False, **masks)
        tokens = int(self.batch_first)
        weights, biases = self.in_proj_weight.chunk(3), self.in_proj_bias.chunk(3)
        q, k, v = (
            F.linear(x.movedim(tokens, 1).contiguous(), weight, bias)
            .unflatten(2, (self.num_heads, -1))
            .transpose(1, 2)
            for x, weight, bias in zip((query, key, value), weights, biases, strict=True)
        )
        padding = masks.get('key_padding_mask')
        bias = None if padding is None else as_bias(padding[:, None, None], q.dtype)
        sums = attend(q, k, v, bias, self.dropout if self.training else 0.0)
        return self.out_proj(sums.transpose(1, 2).flatten(2)).movedim(1, tokens), None


class Conv2d(nn.Conv2d):
    """Takes the gradient of its weights on the CPU as matrix products.

    With channels last, oneDNN's runs at a sixth to a half of the matrix rate.
    """

    def _conv_forward(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        zeros = self.padding_mode == 'zeros' and not isinstance(self.padding, str)
        plain = zeros and self.groups == 1 and self.dilation == (1, 1)
        learns = weight.requires_grad and torch.is_grad_enabled()
        on_cpu = suits_loops(x) and not torch.is_autocast_enabled('cpu')
        if plain and learns and on_cpu and self.in_channels >= _FEWEST_CHANNELS:
            return _Convolution.apply(x, weight, bias, self.stride, self.padding)
        return super()._conv_forward(x, weight, bias)


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, stride: tuple, padding: tuple
    ) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.stride, ctx.padding = stride, padding
        return F.conv2d(x, weight, bias, stride, padding)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        grad = grad.contiguous(memory_format=torch.channels_last)
        grad_x = None
        if ctx.needs_input_grad[0]:
            layout = ctx.stride, ctx.padding, (1, 1), False, (0, 0), 1
            grad_x = torch.ops.aten.convolution_backward(
                grad, x, weight, None, *layout, (True, False, False)
            )[0]
        (down, across), (height, width) = ctx.padding, weight.shape[2:]
        pixels = x.permute(0, 2, 3, 1)
        if down or across:
            pixels = F.pad(pixels, (0, 0, across, across, down, down))
        windows = pixels.unfold(1, height, ctx.stride[0]).unfold(2, width, ctx.stride[1])
        grad_weight = _correlate(grad.permute(0, 2, 3, 1), windows.movedim(3, -1))
        grad_bias = grad.sum((0, 2, 3)) if ctx.needs_input_grad[2] else None
        return grad_x, grad_weight, grad_bias, None, None


def _correlate(grad: Tensor, windows: Tensor) -> Tensor:
    """The gradient (O, C, h, w) from ``grad`` (B, H, W, O) and ``windows`` (B, H, W, h, w, C)."""
    images, rows, columns = grad.shape[:3]
    step = max(_PIXELS_IN_CACHE // columns, 1)
    bands = [(i, slice(row, row + step)) for i in range(images) for row in range(0, rows, step)]

    def add_up(share: slice) -> Tensor:
        total = grad.new_zeros(grad.shape[3], windows.shape[3:].numel())
        for band in bands[share]:
            total.addmm_(grad[band].flatten(0, 1).T, windows[band].reshape(-1, total.shape[1]))
        return total

    total = reduce(torch.add, spread(add_up, len(bands)))
    # A copy, as what `spread` returns cannot be changed later.
    return (
        total.view(-1, *windows.shape[3:])
        .permute(0, 3, 1, 2)
        .clone(memory_format=torch.contiguous_format)
    )
