"""PiMAE's decoders: a shared one, then one per modality (section 3.4)."""

from typing import Any

import torch
from mmengine.model import BaseModule
from torch import Tensor, nn

from pimae import ops
from pimae.layers.position import LearnedPosition, sincos_grid
from pimae.layers.transformer import TransformerStack
from pimae.registry import MODELS
from pimae.structures import Decoding, Encoding, Paired, Scene, TokenMask


class SpecificDecoder(nn.Module):
    """What the two specific decoders have in common.

    Args:
        **stack: The other arguments of ``TransformerStack``.
    """

    def __init__(self, encoder_width: int, width: int, norm_eps: float = 1e-5, **stack: Any):
        super().__init__()
        self.width = width
        self.embed = nn.Linear(encoder_width, width)
        self.mask_token = nn.Parameter(0.02 * torch.randn(1, 1, width))
        self.decoder = TransformerStack(width=width, norm_eps=norm_eps, **stack)
        self.norm = nn.LayerNorm(width, eps=norm_eps)

    def fill(self, visible: Tensor, mask: TokenMask) -> Tensor:
        """Put the visible tokens back in their places (B, L, width), mask tokens in the rest."""
        hidden = self.mask_token.expand(*mask.hidden_index.shape, -1)
        return ops.group(torch.cat([self.embed(visible), hidden], dim=1), mask.rank)


@MODELS.register_module()
class PointDecoder(SpecificDecoder):
    """Adds a learned code of each centre before every block, as Point-MAE does."""

    def __init__(self, encoder_width: int, width: int, **stack: Any):
        super().__init__(encoder_width, width, **stack)
        self.position = LearnedPosition(width)

    def locate(self, scene: Scene) -> Tensor:
        assert scene.groups is not None
        return self.position(scene.groups.centres)

    def forward(self, x: Tensor, position: Tensor) -> Tensor:
        for block in self.decoder.blocks:
            x = block(x + position)
        return self.norm(x)


@MODELS.register_module()
class ImageDecoder(SpecificDecoder):
    """Adds the fixed code of each patch once, as MAE does."""

    def locate(self, scene: Scene) -> Tensor:
        assert scene.patches is not None
        return sincos_grid(
            scene.patches.rows, scene.patches.columns, self.width, scene.camera.device
        )

    def forward(self, x: Tensor, position: Tensor) -> Tensor:
        return self.norm(self.decoder(x + position))


@MODELS.register_module()
class SharedDecoder(nn.Module):
    """A ``TransformerStack`` and a norm over the visible and mask tokens of every modality."""

    def __init__(self, width: int, modalities: list[str], norm_eps: float = 1e-5, **stack: Any):
        super().__init__()
        self.modality = nn.ParameterDict({name: torch.zeros(1, 1, width) for name in modalities})
        self.decoder = TransformerStack(width=width, norm_eps=norm_eps, **stack)
        self.norm = nn.LayerNorm(width, eps=norm_eps)

    def forward(self, tokens: dict[str, Tensor]) -> dict[str, Tensor]:
        parts = [x + self.modality[name] for name, x in tokens.items()]
        x = self.norm(self.decoder(torch.cat(parts, dim=1)))
        return dict(zip(tokens, x.split([part.shape[1] for part in parts], dim=1), strict=True))


@MODELS.register_module()
class PiMAENeck(BaseModule):
    """Both specific decoders, or one of them, behind the shared decoder.

    Args:
        depth: Blocks in each specific decoder.
        shared_depth: Blocks in the shared decoder; 0 leaves it out.
    """

    def __init__(
        self,
        points: dict | None,
        image: dict | None,
        shared: dict,
        encoder_width: int,
        width: int = 192,
        depth: int = 2,
        shared_depth: int = 1,
        init_cfg: dict | None = None,
    ):
        super().__init__(init_cfg)
        self.width = width
        sizes = dict(encoder_width=encoder_width, width=width, depth=depth)
        self.specific: Any = nn.ModuleDict()
        for name, decoder in (('image', image), ('points', points)):
            if decoder is not None:
                self.specific[name] = MODELS.build(decoder, default_args=sizes)
        shared_sizes = dict(width=width, depth=shared_depth, modalities=list(self.specific))
        self.shared = MODELS.build(shared, default_args=shared_sizes) if shared_depth else None

    def forward(self, encoding: Encoding, scene: Scene, masks: Paired[TokenMask]) -> Decoding:
        tokens, positions = {}, {}
        for name, decoder in self.specific.items():
            tokens[name] = decoder.fill(getattr(encoding.tokens, name), getattr(masks, name))
            positions[name] = decoder.locate(scene)
        if self.shared is not None:
            tokens = self.shared({name: x + positions[name] for name, x in tokens.items()})
        features = {name: self.specific[name](x, positions[name]) for name, x in tokens.items()}
        decoded = Paired(features.get('points'), features.get('image'))
        return Decoding(scene, masks, encoding, decoded)
