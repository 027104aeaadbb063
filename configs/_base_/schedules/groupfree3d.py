# GroupFree3D's recipe for SUN RGB-D: 8 scenes on each of 4 GPUs.
total_batch_size = 32
optim_wrapper = dict(
    type='pimae.OptimWrapper',
    optimizer=dict(type='AdamW', lr=4e-3, weight_decay=1e-8, fused=True),
    clip_grad=dict(max_norm=0.1),
    # The decoder's layers, position codes and projections, but not the heads that read them.
    paramwise_cfg=dict(custom_keys={'bbox_head.decoder_': dict(lr_mult=0.05)}),
)
param_scheduler = [dict(type='MultiStepLR', by_epoch=True, milestones=[420, 480, 540], gamma=0.1)]
train_cfg = dict(type='EpochBasedTrainLoop', max_epochs=600, val_interval=20)
val_cfg = dict(type='ValLoop')
test_cfg = dict(type='TestLoop')
auto_scale_lr = dict(enable=False, base_batch_size=32)
