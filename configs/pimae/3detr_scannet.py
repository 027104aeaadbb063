_base_ = [
    '../_base_/models/3detr.py',
    '../_base_/datasets/scannet_detection.py',
    '../_base_/schedules/3detr.py',
    '../_base_/default_runtime.py',
]

model = dict(
    bbox_head=dict(
        num_classes=18,
        num_queries=256,
        angle_bins=1,
        loss=dict(
            costs=dict(label=1, objectness=0, centre=0, giou=2),
            weights=dict(giou=1),
            background=0.25,
        ),
    ),
    # The paper trains the pre-trained blocks at 1e-5.
    init_cfg=dict(lr_mult=1e-5 / 5e-4),
)
optim_wrapper = dict(optimizer=dict(lr=5e-4))
