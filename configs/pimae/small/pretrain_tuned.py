# pretrain_rgbd.py, sized for generated rooms and two cores.
_base_ = ['../pretrain_rgbd.py']

_stack = dict(heads=2, ffn_width=128)
_decoder = dict(heads=1, ffn_width=64)
model = dict(
    backbone=dict(
        width=64,
        depth=1,
        shared_depth=2,
        points=dict(num_groups=192, hidden=(16, 32, 64), **_stack),
        image=_stack,
        shared=_stack,
    ),
    neck=dict(width=32, depth=1, shared_depth=0, points=_decoder, image=_decoder),
)

_dataset = dict(data_root='data/rooms', image_size=(64, 96), num_candidates=4096, num_points=2048)
total_batch_size = 8
train_dataloader = dict(batch_size=total_batch_size, dataset=_dataset)
val_dataloader = test_dataloader = dict(dataset=_dataset)
del _stack, _decoder, _dataset

optim_wrapper = dict(optimizer=dict(lr=3e-3))
auto_scale_lr = dict(base_batch_size=total_batch_size)
train_cfg = dict(max_epochs=50)
