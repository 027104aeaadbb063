# ScanNet's scans, turned to their rooms' axes, with axis-aligned boxes.
_base_ = ['sunrgbd_detection.py']

train_pipeline = [
    dict(type='pimae.LoadPoints'),
    dict(type='LoadAnnotations3D'),
    dict(type='GlobalAlignment', rotation_axis=2),
    # The crop's least number of points was chosen for scans of at most 50,000.
    dict(type='pimae.SamplePoints', count=50000, repeat=False),
    dict(type='pimae.CuboidCrop', min_side=0.5, min_aspect=0.8),
    dict(type='pimae.SamplePoints', count=40000),
    dict(
        type='RandomFlip3D',
        sync_2d=False,
        flip_ratio_bev_horizontal=0.5,
        flip_ratio_bev_vertical=0.5,
    ),
    dict(type='GlobalRotScaleTrans', rot_range=[-0.087266, 0.087266], scale_ratio_range=[1.0, 1.0]),
    dict(type='Pack3DDetInputs', keys=['points', 'gt_bboxes_3d', 'gt_labels_3d']),
]
test_pipeline = [
    dict(type='pimae.LoadPoints'),
    dict(type='GlobalAlignment', rotation_axis=2),
    dict(type='pimae.SamplePoints', count=40000, seed=0),
    dict(type='Pack3DDetInputs', keys=['points']),
]

_dataset = dict(type='pimae.ScanNetDataset', data_root='data/scannet')
train_dataloader = dict(
    dataset=dict(ann_file='scannet_infos_train.pkl', pipeline=train_pipeline, **_dataset)
)
val_dataloader = test_dataloader = dict(
    dataset=dict(ann_file='scannet_infos_val.pkl', pipeline=test_pipeline, **_dataset)
)
del _dataset
