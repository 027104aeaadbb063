# mmdet3d's GroupFree3D (6 decoder layers, 256 queries), with PiMAE's six blocks on its seeds.
_base_ = ['mmdet3d::_base_/models/groupfree3d.py']

_stack = dict(depth=3, width=256, heads=4, ffn_width=128, activation='relu', dropout=0.1)
model = dict(
    data_preprocessor=dict(non_blocking=True),
    backbone=dict(type='pimae.PointNet2'),
    neck=dict(
        type='pimae.SeedEncoder',
        channels=288,
        encoder=dict(points=dict(**_stack), shared=dict(**_stack)),
    ),
    bbox_head=dict(type='pimae.GroupFree3DHead'),
    init_cfg=dict(
        type='pimae.Transfer',
        checkpoint=None,
        modules={
            'neck.encoder.points': 'backbone.points.encoder',
            'neck.encoder.shared': 'backbone.shared.encoder',
        },
    ),
)
