# A small detector for generated rooms and two CPU cores. It takes pretrain_demo.py's weights.
_base_ = [
    '../_base_/models/3detr.py',
    '../_base_/datasets/rooms_detection.py',
    '../_base_/schedules/3detr.py',
    '../_base_/default_runtime.py',
]

_block = dict(width=96, heads=4, ffn_width=128, activation='relu', dropout=0.0)
model = dict(
    backbone=dict(
        tokenizer=dict(count=256, radius=0.3, neighbours=16, widths=(32, 64, 96), features=1),
        encoder=dict(points=dict(depth=1, **_block), shared=dict(depth=2, **_block)),
        radii=(0.6, 1.0, 1.6),
        position=True,
    ),
    bbox_head=dict(
        _delete_=True, type='pimae.RefiningHead', num_classes=10, num_queries=64, block=_block
    ),
    test_cfg=dict(min_points=1),
    init_cfg=dict(lr_mult=0.5),
)

optim_wrapper = dict(optimizer=dict(lr=3e-3, weight_decay=0.05), clip_grad=dict(max_norm=5))
param_scheduler = [dict(type='pimae.WarmupCosineLR', by_epoch=False, warmup=0.05, floor=1e-5)]
train_cfg = dict(max_epochs=6, val_interval=3)
