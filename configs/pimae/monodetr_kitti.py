_base_ = [
    '../_base_/models/monodetr.py',
    '../_base_/datasets/kitti_images.py',
    '../_base_/default_runtime.py',
]

total_batch_size = 16
optim_wrapper = dict(
    type='pimae.OptimWrapper',
    constructor='pimae.DecayGroups',
    optimizer=dict(type='AdamW', lr=2e-4, weight_decay=1e-4, fused=True),
)
param_scheduler = [dict(type='MultiStepLR', milestones=[125, 165], gamma=0.1)]
train_cfg = dict(type='EpochBasedTrainLoop', max_epochs=195, val_interval=10)
val_cfg = dict(type='ValLoop')
test_cfg = dict(type='TestLoop')
auto_scale_lr = dict(enable=False, base_batch_size=16)
randomness = dict(seed=444)

# The published scores are those of the best validation.
default_hooks = dict(
    checkpoint=dict(
        save_best='Kitti metric/pred_instances_3d/KITTI/Car_3D_AP40_moderate_strict', rule='greater'
    )
)
