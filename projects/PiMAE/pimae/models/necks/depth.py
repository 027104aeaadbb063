"""MonoDETR's depth predictor and depth encoder."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from mmcv.cnn import ConvModule
from torch import Tensor, nn

from pimae.layers.encoder import init_xavier
from pimae.layers.transformer import TransformerStack
from pimae.registry import MODELS


class DepthMap(NamedTuple):
    """The depth of the foreground, at the pyramid's second level."""

    logits: Tensor  # (B, D + 1, H, W), the background last
    bins: Tensor  # (D + 1) the depth at which each bin starts, in metres
    expected: Tensor  # (B, H, W)
    tokens: Tensor  # (B, H * W, C)


@MODELS.register_module()
class DepthPredictor(nn.Module):
    """Classify each cell's depth, and encode the features that told it.

    Args:
        encoder: Arguments of a :class:`TransformerStack`, which can take PiMAE's weights.
        bins: How many, each wider than the last by the same amount, cover ``near`` to ``far``.
    """

    bins: Tensor

    def __init__(self, encoder: dict, bins: int = 80, near: float = 1e-3, far: int = 60):
        super().__init__()
        width = encoder['width']

        def conv(kernel: int, stride: int = 1, activation: dict | None = None) -> nn.Module:
            layer = ConvModule(
                *(width, width, kernel, stride, kernel // 2),
                bias=True,
                norm_cfg=dict(type='GN', num_groups=32),
                act_cfg=activation,
            )
            layer.conv.reset_parameters()  # torch's own draw, as in the released model
            return layer

        self.fine, self.middle, self.coarse = conv(3, stride=2), conv(1), conv(1)
        self.trunk = nn.Sequential(*(conv(3, activation=dict(type='ReLU')) for _ in range(2)))
        self.classifier = nn.Conv2d(width, bins + 1, 1)
        self.encoder = TransformerStack(**encoder)
        init_xavier(self.encoder)
        self.metres = nn.Embedding(far + 1, width)
        steps = torch.arange(bins + 1).cumsum(0)
        self.register_buffer('bins', near + (far - near) * steps / steps[-1], persistent=False)

    def forward(self, levels: Sequence[Tensor], position: Tensor) -> DepthMap:
        """Fuse the first three ``levels`` (B, C, H, W); ``position`` (1, N, C) is the second's."""
        coarse = F.interpolate(levels[2], size=levels[1].shape[2:])
        x = self.trunk((self.fine(levels[0]) + self.middle(levels[1]) + self.coarse(coarse)) / 3)
        logits = self.classifier(x).float()
        expected = (logits.softmax(1) * self.bins[:, None, None]).sum(1)
        tokens = self.encoder(x.flatten(2).mT, position=position)
        return DepthMap(logits, self.bins, expected, tokens + self._embed(expected.flatten(1)))

    def _embed(self, depth: Tensor) -> Tensor:
        below = depth.long().clamp(0, self.metres.num_embeddings - 2)
        return torch.lerp(self.metres(below), self.metres(below + 1), (depth - below)[..., None])
