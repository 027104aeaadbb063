total_batch_size = 8
optim_wrapper = dict(
    type='pimae.OptimWrapper',
    constructor='pimae.DecayGroups',
    paramwise_cfg=dict(decay_vectors=True),
    optimizer=dict(type='AdamW', lr=7e-4, weight_decay=0.1, fused=True),
    clip_grad=dict(max_norm=0.1),
)
param_scheduler = [dict(type='pimae.WarmupCosineLR', by_epoch=False, warmup=9 / 1080, floor=1e-6)]
train_cfg = dict(type='EpochBasedTrainLoop', max_epochs=1080, val_interval=20)
val_cfg = dict(type='ValLoop')
test_cfg = dict(type='TestLoop')
auto_scale_lr = dict(enable=False, base_batch_size=8)
