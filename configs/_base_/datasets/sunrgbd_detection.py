# SUN RGB-D, or any set in its layout. The classes are those of its info files.
train_pipeline = [
    dict(type='pimae.LoadPoints'),
    dict(type='LoadAnnotations3D'),
    dict(type='RandomFlip3D', sync_2d=False, flip_ratio_bev_horizontal=0.5),
    dict(
        type='GlobalRotScaleTrans', rot_range=[-0.523599, 0.523599], scale_ratio_range=[0.85, 1.15]
    ),
    dict(type='pimae.SamplePoints', count=20000),
    dict(type='Pack3DDetInputs', keys=['points', 'gt_bboxes_3d', 'gt_labels_3d']),
]
test_pipeline = [
    dict(type='pimae.LoadPoints'),
    dict(type='pimae.SamplePoints', count=20000, seed=0),
    dict(type='Pack3DDetInputs', keys=['points']),
]

train_dataloader = dict(
    batch_size=8,
    num_workers=4,
    worker_init_fn=dict(type='pimae.seed_worker'),
    sampler=dict(type='DefaultSampler', shuffle=True),
    dataset=dict(
        type='pimae.SUNRGBDDataset',
        data_root='data/sunrgbd',
        ann_file='sunrgbd_infos_train.pkl',
        pipeline=train_pipeline,
    ),
)
val_dataloader = dict(
    batch_size=8,
    num_workers=2,
    sampler=dict(type='DefaultSampler', shuffle=False),
    dataset=dict(
        type='pimae.SUNRGBDDataset',
        data_root='data/sunrgbd',
        ann_file='sunrgbd_infos_val.pkl',
        pipeline=test_pipeline,
        test_mode=True,
    ),
)
test_dataloader = val_dataloader
val_evaluator = dict(type='pimae.IndoorMetric')
test_evaluator = val_evaluator
