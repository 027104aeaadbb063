# 3detr_rgbd.py, sized for generated rooms and two cores. It takes pretrain_tuned.py's weights.
_base_ = ['../3detr_rgbd.py']

_stack = dict(heads=2, ffn_width=128)
model = dict(
    backbone=dict(
        num_points=2048,
        width=64,
        depth=1,
        shared_depth=2,
        points=dict(num_groups=192, hidden=(16, 32, 64), **_stack),
        shared=_stack,
    ),
    bbox_head=dict(num_queries=96, neighbours=16, block=dict(width=64, **_stack)),
)
del _stack

# Sampling first leaves fewer points to flip and turn.
_load, _label, _flip, _turn, _sample, _pack = _base_.train_pipeline
train_pipeline = [_load, _label, {**_sample, 'count': 4096}, _flip, _turn, _pack]
test_pipeline = _base_.test_pipeline
test_pipeline[1].count = 4096
del _load, _label, _flip, _turn, _sample, _pack
train_dataloader = dict(
    num_workers=0, dataset=dict(data_root='data/rooms', pipeline=train_pipeline)
)
val_dataloader = test_dataloader = dict(
    num_workers=0, dataset=dict(data_root='data/rooms', pipeline=test_pipeline)
)

optim_wrapper = dict(optimizer=dict(lr=3e-3))
train_cfg = dict(max_epochs=20, val_interval=2)
