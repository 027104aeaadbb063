# The paper's model on your own frames, at a batch that fits a small GPU or a CPU.
_base_ = ['./pretrain_sunrgbd.py']

total_batch_size = 32
train_dataloader = dict(batch_size=total_batch_size, dataset=dict(data_root='data/rgbd'))
val_dataloader = dict(batch_size=32, dataset=dict(data_root='data/rgbd'))
test_dataloader = val_dataloader

# The paper's rate times the square root of the ratio of the batches, as suits Adam.
optim_wrapper = dict(optimizer=dict(lr=3.5e-4))
auto_scale_lr = dict(base_batch_size=total_batch_size)
train_cfg = dict(val_interval=10)
default_hooks = dict(checkpoint=dict(interval=1))
