_base_ = [
    '../_base_/models/3detr.py',
    '../_base_/datasets/sunrgbd_detection.py',
    '../_base_/schedules/3detr.py',
    '../_base_/default_runtime.py',
]

# The paper trains the pre-trained blocks at 1e-5.
model = dict(init_cfg=dict(lr_mult=1e-5 / 7e-4))

# The crop comes just before sampling and packing.
train_pipeline = _base_.train_pipeline
train_pipeline.insert(-2, dict(type='pimae.CuboidCrop', min_side=0.75, min_aspect=0.75))
train_dataloader = dict(dataset=dict(pipeline=train_pipeline))
