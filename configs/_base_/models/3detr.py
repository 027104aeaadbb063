# 3DETR with PiMAE's six encoder blocks, and SUN RGB-D's queries, angles and loss weights.
_stack = dict(depth=3, width=256, heads=4, ffn_width=128, activation='relu', dropout=0.1)
model = dict(
    type='pimae.ThreeDETR',
    data_preprocessor=dict(type='Det3DDataPreprocessor', non_blocking=True),
    backbone=dict(
        type='pimae.ThreeDETRBackbone',
        tokenizer=dict(count=2048, radius=0.2, neighbours=64, widths=(64, 128, 256)),
        encoder=dict(points=dict(**_stack), shared=dict(**_stack)),
    ),
    bbox_head=dict(
        type='pimae.ThreeDETRHead',
        num_classes=10,
        num_queries=128,
        angle_bins=12,
        in_width=256,
        decoder=dict(depth=8, width=256, heads=4, ffn_width=256, activation='relu', dropout=0.1),
        loss=dict(
            type='pimae.SetPredictionLoss',
            costs=dict(label=1, objectness=5, centre=5, giou=3),
            weights=dict(label=1, centre=5, size=1, bin=0.1, residual=0.5, giou=0),
            background=0.1,
        ),
    ),
    test_cfg=dict(nms_iou=0.25, min_score=0.05, min_points=5),
    init_cfg=dict(
        type='pimae.Transfer',
        checkpoint=None,
        modules={
            'backbone.encoder.points': 'backbone.points.encoder',
            'backbone.encoder.shared': 'backbone.shared.encoder',
        },
    ),
)
# `pimae train` and `pimae test` put the number of the data set's classes here.
num_classes_keys = ['model.bbox_head.num_classes']
