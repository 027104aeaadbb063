# The baseline: mmdet's own DETR and augmentation, on the data and schedule of PiMAE's release.
_base_ = ['mmdet::detr/detr_r50_8xb2-150e_coco.py']

model = dict(
    data_preprocessor=dict(non_blocking=True),
    backbone=dict(type='pimae.ResNet', weights='timm/resnet50.tv_in1k', init_cfg=None),
    bbox_head=dict(num_classes=18),
)
num_classes_keys = ['model.bbox_head.num_classes']

# `CocoMetric` takes the true boxes from `instances`, so it follows `--data`.
test_pipeline = [
    dict(type='LoadImageFromFile'),
    dict(type='Resize', scale=(1333, 800), keep_ratio=True),
    dict(
        type='PackDetInputs',
        meta_keys=('img_id', 'img_path', 'ori_shape', 'img_shape', 'scale_factor', 'instances'),
    ),
]
_dataset = dict(_delete_=True, type='pimae.ImageBoxes', data_root='data/scannet2d')
total_batch_size = 32
train_dataloader = dict(
    batch_size=total_batch_size,
    num_workers=4,
    persistent_workers=False,
    worker_init_fn=dict(type='pimae.seed_worker'),
    dataset=dict(split='train', pipeline=_base_.train_pipeline, **_dataset),
)
val_dataloader = test_dataloader = dict(
    persistent_workers=False,
    dataset=dict(split='val', pipeline=test_pipeline, test_mode=True, **_dataset),
)
val_evaluator = test_evaluator = dict(ann_file=None)
del _dataset

optim_wrapper = dict(
    type='pimae.OptimWrapper',
    constructor='pimae.DecayGroups',
    optimizer=dict(lr=9e-5, fused=True),
    clip_grad=dict(max_norm=0.01),
    paramwise_cfg=dict(decay_vectors=True),
)
param_scheduler = [dict(type='MultiStepLR', by_epoch=True, milestones=[99, 132], gamma=0.1)]
train_cfg = dict(val_interval=10)
auto_scale_lr = dict(base_batch_size=total_batch_size)

# mmdet's base brings a runtime of its own, and two bases may not set the same key.
_runtime = __import__('mmengine').Config.fromfile(
    __import__('pimae').config_path('_base_/default_runtime.py')
)
default_hooks = _runtime.default_hooks
visualizer = dict(vis_backends=_runtime.visualizer.vis_backends)
randomness = _runtime.randomness
del _runtime
