"""A pre-training target that is not the paper's: the space around each visible group.

The paper's decoder is told where every hidden group lies, which gives the room's layout away and
leaves only small patches of surface to learn. This head reads the encoder, which is not told.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pimae import ops
from pimae.errors import UserError
from pimae.layers.locality import floor_origin
from pimae.registry import MODELS
from pimae.structures import Decoding, TokenSizes

_CLEARANCE = 0.05  # metres between the floor and the grid
_OUTSIDE_WEIGHT = 0.05  # of a group below or above the grid: mostly floor, walls and ceiling


@MODELS.register_module()
class SurroundingsHead(nn.Module):
    """Predicts which cells of a grid around each visible group hold a point, hidden or not.

    The grid is centred on the group in x and y, and stands on the floor.

    Args:
        cells: Along each side of the grid.
        cell_size: In metres.
        num_points: How many points of the cloud fill the grid.
        weight: Of the loss, against the other heads' 1.
    """

    def __init__(
        self,
        sizes: TokenSizes,
        cells: int = 8,
        cell_size: float = 0.16,
        num_points: int = 1024,
        weight: float = 10,
    ):
        super().__init__()
        if not sizes.group_size:
            raise UserError('SurroundingsHead needs the point branch: set that head to None')
        self.cells, self.cell_size = cells, cell_size
        self.num_points, self.weight = num_points, weight
        width = sizes.encoder_width
        self.predict = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, 2 * width),
            nn.ReLU(),
            nn.Linear(2 * width, cells**3),
        )

    def forward(self, decoding: Decoding) -> Tensor:
        """Logits (B, V, cells**3), ordered by x, then y, then z."""
        return self.predict(decoding.encoding.tokens.points)

    def loss(self, decoding: Decoding) -> Tensor:
        """Binary cross-entropy, (B,)."""
        groups, cloud, mask = decoding.scene.groups, decoding.scene.cloud, decoding.masks.points
        assert groups is not None and cloud is not None and mask is not None
        centres = ops.group(groups.centres, mask.visible_index)
        floor = floor_origin(groups.centres)[..., 2:] + _CLEARANCE
        side = self.cells * self.cell_size
        corners = torch.cat([centres[..., :2] - side / 2, floor.expand_as(centres[..., 2:])], dim=2)
        target = occupancy(cloud[:, : self.num_points], corners, self.cells, self.cell_size)
        errors = F.binary_cross_entropy_with_logits(
            self(decoding).float(), target, reduction='none'
        )
        heights = centres[..., 2] - floor[..., 0]
        weights = ((heights > 0) & (heights < side)) + _OUTSIDE_WEIGHT
        return self.weight * (errors.mean(2) * weights).sum(1) / weights.sum(1)


def occupancy(cloud: Tensor, corners: Tensor, cells: int, cell_size: float) -> Tensor:
    """(B, V, cells**3), 1 where a cell holds a point of ``cloud`` (B, N, 3).

    Args:
        corners: (B, V, 3), the least coordinates of each cubic grid.
    """
    # Points outside a grid land in a border of one cell, which is then cut off.
    padded = cells + 2
    points, starts = (cloud / cell_size).mT.contiguous(), corners / cell_size - 1
    x, y, z = (
        (points[:, None, axis] - starts[..., axis, None]).floor_().clamp_(0, padded - 1)
        for axis in range(3)
    )
    index = x.mul_(padded).add_(y).mul_(padded).add_(z).long()
    grid = cloud.new_zeros(*corners.shape[:2], padded**3).scatter_(2, index, 1.0)
    return grid.unflatten(2, (padded,) * 3)[..., 1:-1, 1:-1, 1:-1].flatten(2)
