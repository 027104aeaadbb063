# Generated rooms, with few points and no workers, for two CPU cores.
_base_ = ['sunrgbd_detection.py']

# Each point also carries its height above the floor.
train_pipeline = [
    dict(type='pimae.LoadPoints', shift_height=True),
    dict(type='LoadAnnotations3D'),
    dict(type='pimae.SamplePoints', count=4096),
    dict(type='RandomFlip3D', sync_2d=False, flip_ratio_bev_horizontal=0.5),
    dict(
        type='GlobalRotScaleTrans',
        rot_range=[-0.5, 0.5],
        scale_ratio_range=[0.95, 1.05],
        shift_height=True,
    ),
    dict(type='Pack3DDetInputs', keys=['points', 'gt_bboxes_3d', 'gt_labels_3d']),
]
test_pipeline = [
    dict(type='pimae.LoadPoints', shift_height=True),
    dict(type='pimae.SamplePoints', count=4096, seed=0),
    dict(type='Pack3DDetInputs', keys=['points']),
]
train_dataloader = dict(
    num_workers=0, dataset=dict(data_root='data/rooms', pipeline=train_pipeline)
)
val_dataloader = dict(num_workers=0, dataset=dict(data_root='data/rooms', pipeline=test_pipeline))
test_dataloader = val_dataloader
