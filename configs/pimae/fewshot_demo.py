# A small classifier for any folder of class folders and two CPU cores. It takes pretrain_demo.py's
# weights.
_base_ = ['fewshot_cifar_fs.py']

model = dict(
    data_preprocessor=dict(size=32, crop=0.7, jitter=0.1),
    backbone=dict(
        width=96,
        depth=1,
        shared_depth=2,
        image=dict(patch_size=8, ffn_width=192),
        shared=dict(dropout=0.0),
    ),
)

total_batch_size = 32
train_dataloader = dict(batch_size=total_batch_size, dataset=dict(benchmark=None))
val_dataloader = test_dataloader = dict(dataset=dict(benchmark=None))

optim_wrapper = dict(optimizer=dict(lr=2e-3))
train_cfg = dict(max_epochs=50, val_interval=25)
default_hooks = dict(checkpoint=dict(interval=10))
auto_scale_lr = dict(base_batch_size=total_batch_size)
