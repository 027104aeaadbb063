# The whole method and its points-only rival, small enough to learn generated rooms on two cores.
_base_ = ['./base.py']

_stack = dict(heads=4, ffn_width=128, drop_path=0.0)
model = dict(
    image_size=(72, 96),
    chamfer=dict(l1=2.0, l2=20.0),
    network=dict(
        width=64,
        num_inputs=512,
        num_queries=96,
        num_anchors=192,
        points=dict(num_groups=32, group_size=16, hidden=(16, 32, 64), depth=1, **_stack),
        # The shape of pimae/pretrain_demo's, so that `--pretrained` takes that one.
        image=dict(
            _delete_=True,
            type='pimae.PiMAEImageGrid',
            width=96,
            depth=1,
            patch_size=8,
            heads=4,
            ffn_width=192,
            norm_eps=1e-6,
        ),
        fusion_heads=4,
        decoder=dict(depth=3, **_stack),
    ),
    init_cfg=dict(type='pimae.Transfer', modules={'network.image.encoder': 'backbone.image'}),
)

_dataset = dict(data_root='data/rooms', image_size=(72, 96), num_candidates=10000, num_points=2048)
total_batch_size = 8
train_dataloader = dict(batch_size=total_batch_size, dataset=_dataset)
val_dataloader = test_dataloader = dict(dataset=_dataset)
del _stack, _dataset

optim_wrapper = dict(optimizer=dict(lr=3e-3))
param_scheduler = [dict(type='pimae.WarmupCosineLR', warmup=0.03, by_epoch=False)]
auto_scale_lr = dict(base_batch_size=total_batch_size)
default_hooks = dict(stages=dict(lengths=(1, 1, 12)), checkpoint=dict(interval=1))
train_cfg = dict(max_epochs=20, val_interval=20)
