"""PiMAE's encoders: one per modality, then a shared one (section 3.3)."""

from typing import Any

import torch
import torch.nn.functional as F
from mmengine.model import BaseModule
from torch import Tensor, nn

from pimae import ops
from pimae.layers.locality import beyond, floor_origin
from pimae.layers.position import LearnedPosition, sincos_grid
from pimae.layers.tokenizers import MiniPointNet, cut_patches, group_points
from pimae.layers.transformer import TransformerStack
from pimae.registry import MODELS
from pimae.structures import Encoding, Frames, Paired, Patches, PointGroups, Scene, TokenMask


def _visible(values: Tensor, mask: TokenMask | None) -> Tensor:
    return values if mask is None else ops.group(values, mask.visible_index)


@MODELS.register_module()
class PointEncoder(nn.Module):
    """The point tokeniser and the point-specific encoder.

    Args:
        hidden: The inner widths of the mini-PointNet.
        reach: How far a token attends, in metres. The paper has no limit.
        from_floor: Code positions from the floor under the scene, not from the camera.
        **stack: The other arguments of ``TransformerStack``.
    """

    def __init__(
        self,
        width: int,
        num_groups: int = 128,
        group_size: int = 32,
        hidden: tuple[int, int, int] = (128, 256, 512),
        reach: float | None = None,
        from_floor: bool = False,
        **stack: Any,
    ):
        super().__init__()
        self.num_groups = num_groups
        self.group_size = group_size
        self.reach = reach
        self.from_floor = from_floor
        self.embed = MiniPointNet(width, hidden)
        self.position = LearnedPosition(width)
        self.modality = nn.Parameter(torch.zeros(1, 1, width))
        self.encoder = TransformerStack(width=width, **stack)

    def cut(self, points: Tensor) -> PointGroups:
        return group_points(points, self.num_groups, self.group_size)

    def forward(self, groups: PointGroups, mask: TokenMask | None = None) -> Tensor:
        """Tokens (B, V, width) of the visible groups; hidden ones are never embedded."""
        offsets = _visible(groups.offsets.flatten(2), mask).unflatten(2, (-1, 3))
        centres = _visible(groups.centres, mask)
        if self.from_floor:
            centres = centres - floor_origin(groups.centres)
        apart = None if self.reach is None else beyond(centres, self.reach)
        return self.encoder(
            self.embed(offsets) + self.position(centres) + self.modality, mask=apart
        )


@MODELS.register_module()
class ImageEncoder(nn.Module):
    """The image tokeniser and the image-specific encoder.

    Args:
        **stack: The other arguments of ``TransformerStack``.
    """

    def __init__(self, width: int, patch_size: int = 16, **stack: Any):
        super().__init__()
        self.patch_size = patch_size
        self.embed = nn.Linear(3 * patch_size**2, width)
        self.modality = nn.Parameter(torch.zeros(1, 1, width))
        self.encoder = TransformerStack(width=width, **stack)

    def cut(self, images: Tensor) -> Patches:
        return cut_patches(images, self.patch_size)

    def forward(self, patches: Patches, mask: TokenMask | None = None) -> Tensor:
        """Tokens (B, V, width) of the visible patches; hidden ones are never embedded."""
        x = self.embed(_visible(patches.pixels, mask))
        table = sincos_grid(patches.rows, patches.columns, x.shape[-1], x.device)
        position = table if mask is None else table[mask.visible_index]
        return self.encoder(x + position + self.modality)


@MODELS.register_module()
class SharedEncoder(nn.Module):
    """A ``TransformerStack`` over [CLS, image tokens, point tokens].

    Args:
        reach: How far a point token attends to others, in metres. The paper has no limit.
    """

    def __init__(self, width: int, reach: float | None = None, **stack: Any):
        super().__init__()
        self.reach = reach
        self.cls_token = nn.Parameter(torch.zeros(1, 1, width))
        self.encoder = TransformerStack(width=width, **stack)

    def forward(self, tokens: Paired[Tensor], centres: Tensor | None = None) -> Encoding:
        """Encode ``tokens``, of which those of the points lie at ``centres`` (B, V, 3)."""
        parts = [x for x in (tokens.image, tokens.points) if x is not None]
        x = torch.cat([self.cls_token.expand(len(parts[0]), -1, -1), *parts], dim=1)
        apart = None
        if self.reach is not None and centres is not None:
            others = x.shape[1] - centres.shape[1]
            apart = F.pad(beyond(centres, self.reach), (others, 0, others, 0))
        x = self.encoder(x, mask=apart)
        cls, *encoded = x.split([1, *(part.shape[1] for part in parts)], dim=1)
        points = None if tokens.points is None else encoded[-1]
        image = None if tokens.image is None else encoded[0]
        return Encoding(cls[:, 0], Paired(points, image))


@MODELS.register_module()
class PiMAEBackbone(BaseModule):
    """Both branches, or one of them, and the shared encoder.

    Args:
        depth: Blocks in each specific encoder.
        shared_depth: Blocks in the shared encoder.
    """

    def __init__(
        self,
        points: dict | None,
        image: dict | None,
        shared: dict,
        width: int = 256,
        depth: int = 3,
        shared_depth: int = 3,
        init_cfg: dict | None = None,
    ):
        super().__init__(init_cfg)
        self.width = width
        sizes = dict(width=width, depth=depth)
        self.points = None if points is None else MODELS.build(points, default_args=sizes)
        self.image = None if image is None else MODELS.build(image, default_args=sizes)
        self.shared = MODELS.build(shared, default_args=dict(width=width, depth=shared_depth))

    def cut(self, frames: Frames) -> Scene:
        """Cut the frames into the groups and patches that become tokens."""
        groups = None if self.points is None else self.points.cut(frames.points)
        patches = None if self.image is None else self.image.cut(frames.images)
        return Scene(groups, patches, frames.camera, frames.points)

    def forward(self, scene: Scene, masks: Paired[TokenMask]) -> Encoding:
        """Encode the visible tokens. A mask of ``None`` hides nothing."""
        points = centres = image = None
        if self.points is not None and scene.groups is not None:
            points = self.points(scene.groups, masks.points)
            centres = _visible(scene.groups.centres, masks.points)
        if self.image is not None and scene.patches is not None:
            image = self.image(scene.patches, masks.image)
        return self.shared(Paired(points, image), centres)
