# The paper's 3DETR, with the encoder's size, the data and the steps of 3detr_tuned.py.
_base_ = ['../3detr_sunrgbd.py']

_stack = dict(width=64, heads=2, ffn_width=128, dropout=0.0)
model = dict(
    backbone=dict(
        tokenizer=dict(count=192, radius=0.3, neighbours=16, widths=(16, 32, 64)),
        encoder=dict(points=dict(depth=1, **_stack), shared=dict(depth=2, **_stack)),
    ),
    bbox_head=dict(in_width=64, num_queries=64, decoder=dict(depth=2, **_stack), dropout=0.0),
    init_cfg=dict(lr_mult=1.0),
)
del _stack

_load, _label, _flip, _turn, _crop, _sample, _pack = _base_.train_pipeline
_turn.scale_ratio_range = [0.95, 1.05]
_pack.meta_keys = ['lidar_path']
train_pipeline = [_load, _label, {**_sample, 'count': 4096}, _flip, _turn, _pack]
test_pipeline = _base_.test_pipeline
test_pipeline[1].count = 4096
del _load, _label, _flip, _turn, _crop, _sample, _pack
train_dataloader = dict(
    num_workers=0, dataset=dict(data_root='data/rooms', pipeline=train_pipeline)
)
val_dataloader = test_dataloader = dict(
    num_workers=0, dataset=dict(data_root='data/rooms', pipeline=test_pipeline)
)

optim_wrapper = dict(optimizer=dict(lr=2e-3))
train_cfg = dict(max_epochs=20, val_interval=2)
