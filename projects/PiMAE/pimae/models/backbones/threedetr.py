"""3DETR's encoders: its own, whose stacks take PiMAE's weights, and PiMAE's point branch."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from mmengine.model import BaseModule
from torch import Tensor

from pimae import ops
from pimae.errors import UserError
from pimae.layers.encoder import stacked_encoder
from pimae.layers.locality import beyond
from pimae.layers.position import LearnedPosition
from pimae.layers.set_abstraction import SetAbstraction
from pimae.layers.transformer import TransformerBlock
from pimae.models.backbones.pimae import PiMAEBackbone
from pimae.registry import MODELS
from pimae.structures import Paired, Scene


class EncodedCloud(NamedTuple):
    """Tokens, in farthest-point order, and the bounds of the cloud they came from, in metres."""

    centres: Tensor  # (B, N, 3)
    features: Tensor  # (B, N, C)
    low: Tensor  # (B, 1, 3), the least coordinates
    extent: Tensor  # (B, 1, 3), at least 0.1

    @classmethod
    def of(cls, xyz: Tensor, centres: Tensor, features: Tensor) -> 'EncodedCloud':
        axes = xyz.transpose(1, 2).contiguous()
        low, high = axes.amin(2)[:, None], axes.amax(2)[:, None]
        return cls(centres, features, low, (high - low).clamp(min=0.1))


@MODELS.register_module()
class ThreeDETRBackbone(BaseModule):
    """Set abstraction, then transformer stacks.

    Args:
        tokenizer: Arguments of :class:`SetAbstraction`.
        encoder: As for :func:`stacked_encoder`.
        radii: Per block, how far a token attends, in metres (3DETR-m). The default is no limit.
        downsample: Arguments of a second :class:`SetAbstraction`, after the first block (3DETR-m).
        position: Add a learned code of each token's position, which 3DETR does not.
    """

    def __init__(
        self,
        tokenizer: dict,
        encoder: dict[str, dict],
        radii: Sequence[float] | None = None,
        downsample: dict | None = None,
        position: bool = False,
    ):
        super().__init__()
        width = tokenizer['widths'][-1]
        self.tokenizer = SetAbstraction(**tokenizer)
        self.position = LearnedPosition(width) if position else None
        self.encoder = stacked_encoder(encoder)
        self.downsample = SetAbstraction(**downsample, features=width) if downsample else None
        self.radii = radii
        depth = sum(stack['depth'] for stack in encoder.values())
        if radii is not None and len(radii) != depth:
            raise UserError(f'{len(radii)} attention radii were given for {depth} blocks')

    def forward(self, points: Tensor) -> EncodedCloud:
        """Encode (B, N, 3 + F) points: a position, then the tokenizer's ``features``."""
        xyz = points[..., :3].contiguous()
        centres, x = self.tokenizer(xyz, points[..., 3:])
        if self.position is not None:
            x = x + self.position(centres)
        blocks = (m for m in self.encoder.modules() if isinstance(m, TransformerBlock))
        for index, block in enumerate(blocks):
            x = block(x, mask=None if self.radii is None else beyond(centres, self.radii[index]))
            if index == 0 and self.downsample is not None:
                centres, x = self.downsample(centres, x)
        return EncodedCloud.of(xyz, centres, x)


@MODELS.register_module()
class PointBranch(PiMAEBackbone):
    """All that PiMAE learned about points: tokeniser, position code and both encoders.

    Args:
        num_points: Points kept by farthest-point sampling, as in pre-training.
        **backbone: The arguments of :class:`PiMAEBackbone`, whose ``image`` is left out.
    """

    def __init__(self, num_points: int, **backbone: Any):
        backbone['image'] = None
        super().__init__(**backbone)
        self.num_points = num_points

    def forward(self, points: Tensor) -> EncodedCloud:  # type: ignore[override]
        """Encode (B, N, 3) points."""
        assert self.points is not None
        cloud = ops.group(points, ops.farthest_point_sample(points, self.num_points))
        groups = self.points.cut(cloud)
        scene = Scene(groups, None, camera=points.new_empty(0))
        features = super().forward(scene, Paired(None, None)).tokens.points
        assert features is not None
        return EncodedCloud.of(points, groups.centres, features)
