# The whole method, small enough to learn generated rooms in a minute on two cores.
_base_ = ['./pretrain_sunrgbd.py']

model = dict(
    backbone=dict(
        width=96,
        depth=1,
        shared_depth=2,
        points=dict(num_groups=64, group_size=16, hidden=(32, 64, 96)),
        image=dict(patch_size=8, ffn_width=192),
    ),
    neck=dict(
        width=64,
        depth=1,
        shared=dict(heads=2, ffn_width=128),
        points=dict(heads=2, ffn_width=128),
        image=dict(heads=2, ffn_width=128),
    ),
)

_dataset = dict(data_root='data/rooms', image_size=(64, 88), num_candidates=5000, num_points=1024)
total_batch_size = 8
train_dataloader = dict(batch_size=total_batch_size, dataset=_dataset)
val_dataloader = test_dataloader = dict(dataset=_dataset)
del _dataset

optim_wrapper = dict(optimizer=dict(lr=3e-3))
auto_scale_lr = dict(base_batch_size=total_batch_size)
train_cfg = dict(max_epochs=30, val_interval=2)
