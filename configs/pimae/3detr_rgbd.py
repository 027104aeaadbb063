# Your own frames and classes. It takes the whole point branch of pretrain_rgbd.py.
_base_ = [
    '../_base_/models/pimae_local.py',
    '../_base_/datasets/sunrgbd_detection.py',
    '../_base_/schedules/3detr.py',
    '../_base_/default_runtime.py',
]

model = dict(
    _delete_=True,
    type='pimae.ThreeDETR',
    data_preprocessor=dict(type='Det3DDataPreprocessor', non_blocking=True),
    backbone={
        **_base_.model.backbone,
        'type': 'pimae.PointBranch',
        'num_points': 4096,
        'image': None,
    },
    bbox_head=dict(
        type='pimae.RefiningHead',
        num_classes=10,
        num_queries=256,
        neighbours=32,
        block=dict(width=256, heads=4, ffn_width=512, activation='relu'),
    ),
    test_cfg=dict(min_points=1),
    init_cfg=dict(
        type='pimae.Transfer',
        checkpoint=None,
        modules={'backbone.points': 'backbone.points', 'backbone.shared': 'backbone.shared'},
        lr_mult=0.3,
    ),
)
num_classes_keys = ['model.bbox_head.num_classes']

train_pipeline = _base_.train_pipeline
train_pipeline[-3].scale_ratio_range = [0.95, 1.05]  # Sizes tell classes apart.
train_pipeline[-1].meta_keys = ['lidar_path']  # The rest would be copied twice a step, unread.
train_dataloader = dict(dataset=dict(data_root='data/rgbd', pipeline=train_pipeline))
val_dataloader = test_dataloader = dict(dataset=dict(data_root='data/rgbd'))

optim_wrapper = dict(optimizer=dict(lr=1e-3, weight_decay=0.05), clip_grad=dict(max_norm=5))
param_scheduler = [dict(type='pimae.WarmupCosineLR', by_epoch=False, warmup=0.05, floor=1e-5)]
train_cfg = dict(max_epochs=120, val_interval=10)
