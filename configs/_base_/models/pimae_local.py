# PiMAE with a point branch that a detector can use whole. docs/results.md has the evidence.
_base_ = ['pimae.py']

model = dict(
    data_preprocessor=dict(
        augments=[
            dict(type='pimae.FlipFrames'),
            dict(type='pimae.TurnAndScaleCloud', degrees=30, scale=(0.95, 1.05)),
        ]
    ),
    masking=dict(ratio=0.4),
    backbone=dict(
        points=dict(num_groups=512, group_size=16, reach=0.6, from_floor=True, dropout=0.0),
        shared=dict(reach=1.3, dropout=0.0),
    ),
    init_std=None,
    # Without the heads, so that `--pretrained` also takes a pre-training of the paper's kind.
    init_cfg=dict(modules=dict(_delete_=True, backbone='backbone', neck='neck')),
    heads=dict(surroundings=dict(type='pimae.SurroundingsHead')),
)
