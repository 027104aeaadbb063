# The paper's table 8.
optim_wrapper = dict(
    type='pimae.OptimWrapper',
    constructor='pimae.DecayGroups',
    optimizer=dict(type='AdamW', lr=1e-3, weight_decay=0.05, fused=True),
)
param_scheduler = [dict(type='pimae.WarmupCosineLR', warmup=15 / 400, floor=1e-6, by_epoch=False)]
auto_scale_lr = dict(enable=False, base_batch_size=256)

train_cfg = dict(type='EpochBasedTrainLoop', max_epochs=400, val_interval=50)
val_cfg = dict(type='ValLoop')
test_cfg = dict(type='TestLoop')
