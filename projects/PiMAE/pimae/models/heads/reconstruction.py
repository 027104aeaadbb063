"""PiMAE's three reconstruction targets (sections 3.4 and 3.5). Each loss is per frame, (B,)."""

from typing import Literal

import torch
from torch import Tensor, nn

from pimae import ops
from pimae.errors import UserError
from pimae.registry import MODELS
from pimae.structures import Decoding, PointGroups, TokenSizes


def hidden_groups(decoding: Decoding) -> PointGroups:
    """The groups that the model has to reconstruct."""
    groups, mask = decoding.scene.groups, decoding.masks.points
    assert groups is not None and mask is not None
    offsets = ops.group(groups.offsets.flatten(2), mask.hidden_index).unflatten(2, (-1, 3))
    return PointGroups(ops.group(groups.centres, mask.hidden_index), offsets)


def hidden_patches(decoding: Decoding) -> Tensor:
    """The patches (B, M, size * size * 3) that the model has to reconstruct."""
    patches, mask = decoding.scene.patches, decoding.masks.image
    assert patches is not None and mask is not None
    return ops.group(patches.pixels, mask.hidden_index)


def chamfer_loss(predicted: Tensor, target: Tensor) -> Tensor:
    """The l2 Chamfer distance (B,) between groups (B, M, K, 3), averaged over the groups."""
    distances = ops.chamfer(predicted.flatten(0, 1).float(), target.flatten(0, 1))
    per_group = distances.a_to_b.mean(1) + distances.b_to_a.mean(1)
    return per_group.unflatten(0, target.shape[:2]).mean(1)


def _squared_errors(predicted: Tensor, target: Tensor) -> Tensor:
    """The mean over the last axis. ``mean`` would spread its gradient over a whole new tensor."""
    return nn.functional.mse_loss(predicted, target, reduction='none').sum(-1) / target.shape[-1]


def _hidden_features(decoding: Decoding, modality: str) -> Tensor:
    features, mask = getattr(decoding.features, modality), getattr(decoding.masks, modality)
    return ops.group(features, mask.hidden_index)


def _require(size: int, branch: str, head: object) -> int:
    if not size:
        raise UserError(f'{type(head).__name__} needs the {branch} branch: set that head to None')
    return size


@MODELS.register_module()
class PointHead(nn.Module):
    """Predicts the points of each hidden group, scored by Chamfer distance (eq. 3)."""

    def __init__(self, sizes: TokenSizes):
        super().__init__()
        self.predict = nn.Linear(sizes.width, 3 * _require(sizes.group_size, 'point', self))

    def forward(self, decoding: Decoding) -> Tensor:
        """Offsets (B, M, K, 3) from the hidden centres, in metres."""
        return self.predict(_hidden_features(decoding, 'points')).unflatten(2, (-1, 3))

    def loss(self, decoding: Decoding) -> Tensor:
        return chamfer_loss(self(decoding), hidden_groups(decoding).offsets)


@MODELS.register_module()
class PixelHead(nn.Module):
    """Predicts the pixels of each hidden patch, scored by mean squared error."""

    def __init__(self, sizes: TokenSizes):
        super().__init__()
        self.predict = nn.Linear(sizes.width, 3 * _require(sizes.patch_size, 'image', self) ** 2)

    def forward(self, decoding: Decoding) -> Tensor:
        """Normalised pixels (B, M, size * size * 3) of the hidden patches."""
        return self.predict(_hidden_features(decoding, 'image'))

    def loss(self, decoding: Decoding) -> Tensor:
        return _squared_errors(self(decoding), hidden_patches(decoding)).mean(1)


@MODELS.register_module()
class CrossModalHead(nn.Module):
    """Predicts, for each point of a hidden group, the image where that point projects (eq. 4).

    Args:
        target: The image decoder's ``features``, or the ``pixels`` (an ablation of table 6).
    """

    def __init__(self, sizes: TokenSizes, target: Literal['features', 'pixels'] = 'features'):
        super().__init__()
        _require(sizes.patch_size, 'image', self)
        self.target = target
        self.channels = {'features': sizes.width, 'pixels': 3}[target]
        self.predict = nn.Linear(
            sizes.width, self.channels * _require(sizes.group_size, 'point', self)
        )

    def forward(self, decoding: Decoding) -> Tensor:
        """One prediction (B, M * K, channels) per point of the hidden groups."""
        predicted = self.predict(_hidden_features(decoding, 'points'))
        return predicted.reshape(len(predicted), -1, self.channels)

    def loss(self, decoding: Decoding) -> Tensor:
        patches, groups = decoding.scene.patches, hidden_groups(decoding)
        assert patches is not None and decoding.features.image is not None
        points = (groups.offsets + groups.centres[:, :, None]).flatten(1, 2)
        projection = ops.project(points, decoding.scene.camera, patches.image_size)
        if self.target == 'pixels':
            grid, cell = patches.to_images().permute(0, 2, 3, 1), 1
        else:
            grid = decoding.features.image.detach().unflatten(1, (patches.rows, patches.columns))
            cell = patches.size
        target = sample_bilinear(grid.float(), (projection.pixels + 0.5) / cell - 0.5)
        errors = _squared_errors(self(decoding), target)
        return (errors * projection.valid).sum(1) / projection.valid.sum(1).clamp(min=1)


def sample_bilinear(grid: Tensor, xy: Tensor) -> Tensor:
    """Read ``grid`` (B, H, W, C) at columns and rows ``xy`` (B, N, 2), repeating its border.

    This is ``grid_sample`` with channels last, the layout that tokens already have.
    """
    _, height, width, _ = grid.shape
    x, y = xy[..., 0].clamp(0, width - 1), xy[..., 1].clamp(0, height - 1)
    left, top = x.long(), y.long()
    right, bottom = (left + 1).clamp(max=width - 1), (top + 1).clamp(max=height - 1)
    dx, dy = x - left, y - top
    corners = [row * width + column for row in (top, bottom) for column in (left, right)]
    weights = [wy * wx for wy in (1 - dy, dy) for wx in (1 - dx, dx)]
    return ops.interpolate(grid.flatten(1, 2), torch.stack(corners, -1), torch.stack(weights, -1))
