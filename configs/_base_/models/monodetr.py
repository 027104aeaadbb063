# MonoDETR as of 2022, with PiMAE's three shared blocks as its depth encoder.
_block = dict(width=256, heads=8, ffn_width=256, dropout=0.1, levels=4, points=4)
_matched = dict(label=2, centre=10, sides=5, giou=2)
model = dict(
    type='pimae.MonoDETR',
    data_preprocessor=dict(
        type='Det3DDataPreprocessor',
        mean=[123.675, 116.28, 103.53],
        std=[58.395, 57.12, 57.375],
        non_blocking=True,
    ),
    backbone=dict(
        type='pimae.ResNet',
        depth=50,
        weights='timm/resnet50.tv_in1k',
        out_indices=(1, 2, 3),
        frozen_stages=1,
        norm_cfg=dict(type='BN', requires_grad=False),
        norm_eval=True,
    ),
    neck=dict(
        type='mmdet.ChannelMapper',
        in_channels=[512, 1024, 2048],
        out_channels=256,
        num_outs=4,
        kernel_size=1,
        bias=True,
        norm_cfg=dict(type='GN', num_groups=32),
        act_cfg=None,
    ),
    encoder=dict(
        type='pimae.DepthAwareEncoder',
        depth=3,
        block=dict(**_block),
        predictor=dict(
            type='pimae.DepthPredictor',
            encoder=dict(
                depth=3, width=256, heads=4, ffn_width=128, activation='relu', dropout=0.1
            ),
        ),
    ),
    bbox_head=dict(
        type='pimae.MonoDETRHead',
        num_classes=1,
        num_queries=50,
        groups=1,
        depth=3,
        block=dict(**_block),
        loss=dict(
            type='pimae.MonoDETRLoss',
            costs=dict(**_matched),
            weights=dict(size=1, angle=1, depth=1, depth_map=1, **_matched),
        ),
    ),
    focal=721.5377 / 1242,  # of KITTI's commonest calibration
    test_cfg=dict(max_boxes=50, min_score=0.2),
    init_cfg=dict(
        type='pimae.Transfer',
        checkpoint=None,
        modules={'encoder.predictor.encoder': 'backbone.shared.encoder'},
    ),
)
# `pimae train` and `pimae test` put the number of the data set's classes here.
num_classes_keys = ['model.bbox_head.num_classes']
