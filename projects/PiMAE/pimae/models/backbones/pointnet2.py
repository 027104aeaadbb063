"""mmdet3d's PointNet++, with its set abstraction done by :func:`pool_neighbours`."""

from typing import Any

from mmdet3d.models.backbones import PointNet2SASSG
from mmdet3d.models.layers.pointnet_modules import PointSAModule
from mmdet3d.models.layers.pointnet_modules.builder import SA_MODULES
from torch import Tensor

from pimae.errors import UserError
from pimae.layers.set_abstraction import Layer, pool_neighbours
from pimae.ops import ball_query, farthest_point_sample, group
from pimae.registry import MODELS

_STOCK = dict(type='PointSAModule', pool_mod='max', use_xyz=True, normalize_xyz=True)


@SA_MODULES.register_module()
class PooledSAModule(PointSAModule):
    """Holds the host's tensors under the host's names, and works on rows of channels."""

    def __init__(self, norm_cfg: dict, **options: Any):
        rows = 'BN1d' if norm_cfg['type'] in ('BN', 'BN2d') else norm_cfg['type']
        super().__init__(norm_cfg={**norm_cfg, 'type': rows}, **options)

    def forward(self, xyz: Tensor, features: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        """From (B, N, 3) and (B, F, N) to centres (B, Q, 3), features (B, C, Q) and indices."""
        (ball,), (mlp,) = self.groupers, self.mlps
        indices = farthest_point_sample(xyz, self.num_point[0])
        centres = group(xyz, indices)
        neighbours = ball_query(centres, xyz, ball.max_radius, ball.sample_num)
        offsets = (group(xyz, neighbours) - centres[:, :, None]) / ball.max_radius
        layers = [Layer(layer.conv.weight.flatten(1), layer.norm) for layer in mlp]
        rows = xyz[..., :0] if features is None else features.mT
        return centres, pool_neighbours(layers, offsets, rows, neighbours).mT.contiguous(), indices


@MODELS.register_module()
class PointNet2(PointNet2SASSG):
    """The host's arguments, outputs and checkpoint keys, for VoteNet's kind of set abstraction."""

    def __init__(self, sa_cfg: dict = _STOCK, **options: Any):
        super().__init__(sa_cfg={**sa_cfg, 'type': PooledSAModule.__name__}, **options)
        if sa_cfg != _STOCK or any(len(level.mlps[0]) < 2 for level in self.SA_modules):
            raise UserError(
                f'pimae.PointNet2 needs two or more layers a level, and sa_cfg={_STOCK}: '
                'set model.backbone.type=PointNet2SASSG'
            )
