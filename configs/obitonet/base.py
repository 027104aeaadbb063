# ObitoNet/Base (the paper's table 1). What the paper leaves open follows its released code.
_base_ = ['../_base_/datasets/paired_frames.py', '../_base_/default_runtime.py']

_stack = dict(heads=6, ffn_width=3072, qkv_bias=False, drop_path=0.1)
model = dict(
    type='pimae.ObitoNet',
    data_preprocessor=dict(
        type='pimae.CompletionPreprocessor', augments=[dict(type='pimae.FlipFrames')]
    ),
    image_size=(224, 224),
    holes=dict(type='pimae.Holes', hidden=0.6, count=3),
    chamfer=dict(l2=20.0),
    train_no_image=True,
    network=dict(
        width=768,
        num_inputs=5440,
        upsample=3,
        num_queries=96,
        num_anchors=1024,
        points=dict(num_groups=64, group_size=128, depth=12, **_stack),
        image=dict(
            type='pimae.HubImageGrid',
            name='google/vit-base-patch16-224',
            mean=(0.5, 0.5, 0.5),
            std=(0.5, 0.5, 0.5),
        ),
        fusion_heads=8,
        decoder=dict(depth=4, **_stack),
    ),
)

_dataset = dict(
    type='pimae.CompletionPairs',
    data_root='data/tanks',
    image_size=(224, 224),
    num_candidates=50000,
    num_points=16384,
)
total_batch_size = 64
train_dataloader = dict(batch_size=total_batch_size, dataset=dict(variants=1, **_dataset))
val_dataloader = test_dataloader = dict(batch_size=16, dataset=_dataset)
val_evaluator = test_evaluator = dict(type='pimae.CompletionMetric')
del _stack, _dataset

# No clipping: one norm over both networks would tie the points-only one to the other.
optim_wrapper = dict(
    type='pimae.OptimWrapper',
    constructor='pimae.DecayGroups',
    optimizer=dict(type='AdamW', lr=1e-3, weight_decay=0.05, fused=True),
    # The released ViT starts from random weights; the full rate would erase pre-trained ones.
    paramwise_cfg=dict(custom_keys={'network.image.vit.': dict(lr_mult=0.05)}),
)
param_scheduler = [dict(type='pimae.WarmupCosineLR', warmup=10 / 2600, by_epoch=False)]
auto_scale_lr = dict(enable=False, base_batch_size=total_batch_size)
default_hooks = dict(
    stages=dict(type='pimae.StageHook', lengths=(300, 300, 2000)),
    checkpoint=dict(interval=20),
)
find_unused_parameters = True  # Frozen parts, and one kind of proposal, sit out each step.

train_cfg = dict(type='EpochBasedTrainLoop', max_epochs=2600, val_interval=100)
val_cfg = dict(type='ValLoop')
test_cfg = dict(type='TestLoop')
