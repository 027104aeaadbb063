"""Clouds and images cut into pieces, and each piece embedded (PiMAE section 3.2)."""

import torch.nn.functional as F
from torch import Tensor, nn

from pimae import ops
from pimae.errors import UserError
from pimae.layers.pooling import linear_max, narrow_linear
from pimae.structures import Patches, PointGroups


def group_points(points: Tensor, num_groups: int, group_size: int) -> PointGroups:
    """Group a cloud (B, N, 3) that is in farthest-point order, around its first points."""
    if points.shape[1] < max(num_groups, group_size):
        raise UserError(
            f'{points.shape[1]} points are too few for {num_groups} groups of {group_size}'
        )
    centres = points[:, :num_groups]
    members = ops.group(points, ops.knn(centres, points, group_size).indices)
    return PointGroups(centres, members - centres[:, :, None])


def cut_patches(images: Tensor, size: int) -> Patches:
    """Cut images (B, 3, H, W) into squares of ``size`` pixels."""
    batch, _, height, width = images.shape
    if height % size or width % size:
        raise UserError(f'an image of {width} x {height} is not whole patches of {size} pixels')
    rows, columns = height // size, width // size
    tiles = images.reshape(batch, 3, rows, size, columns, size).permute(0, 2, 4, 3, 5, 1)
    return Patches(tiles.reshape(batch, rows * columns, -1), rows, columns, size)


class MiniPointNet(nn.Module):
    """Point-MAE's embedding of a group: an MLP, the group's maximum joined on, an MLP, a maximum.

    The first three layers have no bias, which the batch norm after them would cancel.

    Args:
        hidden: Widths after the first, second and third layer.
    """

    def __init__(self, width: int, hidden: tuple[int, int, int] = (128, 256, 512)):
        super().__init__()
        first, second, third = hidden
        self.fc1 = nn.Linear(3, first, bias=False)
        self.norm1 = nn.BatchNorm1d(first)
        self.fc2 = nn.Linear(first, second, bias=False)
        self.fc3 = nn.Linear(2 * second, third, bias=False)
        self.norm3 = nn.BatchNorm1d(third)
        self.fc4 = nn.Linear(third, width)

    def forward(self, offsets: Tensor) -> Tensor:
        """Embed groups (B, G, K, 3) as tokens (B, G, width)."""
        batch, groups, size, _ = offsets.shape
        by_group = (batch * groups, size)
        x = narrow_linear(offsets.reshape(-1, 3), self.fc1.weight)
        x = self.norm1(x).relu_().unflatten(0, by_group)
        summary = linear_max(x, self.fc2.weight)
        # fc3 reads [summary, fc2(x)]. Its first half runs once a group and its second folds
        # into fc2, which takes a quarter of the arithmetic.
        on_summary, on_point = self.fc3.weight.chunk(2, dim=1)
        x = F.linear(x, on_point @ self.fc2.weight).add_(F.linear(summary, on_summary)[:, None])
        x = self.norm3(x.flatten(0, 1)).relu_()
        tokens = linear_max(x.unflatten(0, by_group), self.fc4.weight)
        return (tokens + self.fc4.bias).unflatten(0, (batch, groups))
