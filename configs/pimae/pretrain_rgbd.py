# Your own frames: the paper's model, pre-trained for 3detr_rgbd.py.
_base_ = [
    '../_base_/models/pimae_local.py',
    '../_base_/datasets/paired_frames.py',
    '../_base_/schedules/pretrain_400e.py',
    '../_base_/default_runtime.py',
]

total_batch_size = 32
_dataset = dict(data_root='data/rgbd', num_points=4096)
train_dataloader = dict(batch_size=total_batch_size, dataset=_dataset)
val_dataloader = test_dataloader = dict(batch_size=32, dataset=_dataset)
del _dataset

# The paper's rate times the square root of the ratio of the batches, as suits Adam.
optim_wrapper = dict(optimizer=dict(lr=3.5e-4), clip_grad=dict(max_norm=5))
auto_scale_lr = dict(base_batch_size=total_batch_size)
train_cfg = dict(val_interval=10)
default_hooks = dict(compile=dict(type='pimae.CompileHook'))
