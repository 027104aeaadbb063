"""Groups are hidden at random; a strategy decides how the hidden patches relate to them."""

import math

import torch
from torch import Tensor, nn

from pimae import ops
from pimae.errors import UserError
from pimae.registry import MODELS
from pimae.structures import Paired, Patches, Scene, TokenMask


def patches_under(points: Tensor, camera: Tensor, patches: Patches) -> Tensor:
    """(B, L), ``True`` for each patch that one of ``points`` (B, N, 3) projects into (eq. 2)."""
    projection = ops.project(points, camera, patches.image_size)
    # Pixel centres are whole numbers, so a patch begins half a pixel before its first centre.
    column, row = ((projection.pixels + 0.5) / patches.size).floor().long().unbind(-1)
    index = torch.where(projection.valid, row * patches.columns + column, -1)
    every_patch = torch.arange(patches.rows * patches.columns, device=points.device)
    return (index[:, :, None] == every_patch).any(dim=1)


@MODELS.register_module()
class RandomMasking(nn.Module):
    """Hide ``floor(ratio * count)`` tokens of each modality, independently."""

    def __init__(self, ratio: float = 0.6):
        super().__init__()
        if not 0 < ratio < 1:
            raise UserError(f'the masking ratio must lie between 0 and 1, not {ratio}')
        self.ratio = ratio

    def forward(self, scene: Scene, noise: Tensor) -> Paired[TokenMask]:
        """Make masks from ``noise`` (B, groups + patches), uniform in [0, 1)."""
        group_scores, patch_scores = noise.split([scene.num_groups, scene.num_patches], dim=1)
        points = None if scene.groups is None else self._hide_highest(group_scores)
        if scene.patches is None:
            return Paired(points, None)
        if points is not None:
            patch_scores = patch_scores + self.hiding_priority(scene, points)
        return Paired(points, self._hide_highest(patch_scores))

    def hiding_priority(self, scene: Scene, points: TokenMask) -> Tensor | int:
        """Whole numbers (B, L): higher patches are hidden first, and noise breaks the ties."""
        return 0

    def _hide_highest(self, scores: Tensor) -> TokenMask:
        count = scores.shape[1]
        hidden = math.floor(self.ratio * count + 1e-9)  # 0.7 * 10 must not round down to 6
        if hidden == 0:
            raise UserError(f'a masking ratio of {self.ratio} hides none of {count} tokens')
        return TokenMask.keep_lowest(scores, count - hidden)


@MODELS.register_module()
class ComplementMasking(RandomMasking):
    """Hide the patches under visible centres, then keep those under hidden centres."""

    def hiding_priority(self, scene: Scene, points: TokenMask) -> Tensor:
        assert scene.groups is not None and scene.patches is not None
        under_visible, under_hidden = (
            patches_under(ops.group(scene.groups.centres, index), scene.camera, scene.patches)
            for index in (points.visible_index, points.hidden_index)
        )
        # Steps of 2, because float32 can round 1 + noise up to 2.
        return torch.where(under_visible, 2, -2 * under_hidden.long())


@MODELS.register_module()
class UniformMasking(ComplementMasking):
    """Keep the patches under visible centres, then hide those under hidden centres."""

    def hiding_priority(self, scene: Scene, points: TokenMask) -> Tensor:
        return -super().hiding_priority(scene, points)
