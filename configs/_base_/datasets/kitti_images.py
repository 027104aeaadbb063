# KITTI's left colour images. Only cars are trained and scored.
_meta_keys = ('img_path', 'sample_idx', 'ori_shape', 'cam2img', 'homography_matrix')
train_pipeline = [
    dict(type='pimae.LoadColor'),
    dict(type='mmdet.PhotoMetricDistortion'),
    dict(type='pimae.WarpImage', size=(384, 1280), flip=0.5, crop=0.5),
    dict(
        type='Pack3DDetInputs',
        keys=['img', 'gt_bboxes', 'gt_bboxes_3d', 'gt_labels_3d'],
        meta_keys=_meta_keys,
    ),
]
test_pipeline = [
    dict(type='pimae.LoadColor'),
    dict(type='pimae.WarpImage', size=(384, 1280)),
    dict(type='Pack3DDetInputs', keys=['img'], meta_keys=_meta_keys),
]

_dataset = dict(type='pimae.KittiDataset', data_root='data/kitti', metainfo=dict(classes=['Car']))
train_dataloader = dict(
    batch_size=16,
    num_workers=8,
    worker_init_fn=dict(type='pimae.seed_worker'),
    sampler=dict(type='DefaultSampler', shuffle=True),
    dataset=dict(ann_file='kitti_infos_train.pkl', pipeline=train_pipeline, **_dataset),
)
val_dataloader = dict(
    batch_size=4,
    num_workers=4,
    sampler=dict(type='DefaultSampler', shuffle=False),
    dataset=dict(
        ann_file='kitti_infos_val.pkl', pipeline=test_pipeline, test_mode=True, **_dataset
    ),
)
test_dataloader = val_dataloader
val_evaluator = dict(type='pimae.KittiMetric')
test_evaluator = val_evaluator
