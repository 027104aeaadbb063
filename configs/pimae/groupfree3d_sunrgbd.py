_base_ = [
    '../_base_/models/groupfree3d.py',
    '../_base_/datasets/sunrgbd_detection.py',
    '../_base_/schedules/groupfree3d.py',
    '../_base_/default_runtime.py',
]

model = dict(
    bbox_head=dict(
        num_classes=10,
        # Sizes are regressed in metres, so no class needs a mean size.
        size_cls_agnostic=True,
        bbox_coder=dict(
            type='GroupFree3DBBoxCoder',
            num_dir_bins=12,
            with_rot=True,
            size_cls_agnostic=True,
            num_sizes=0,
            mean_sizes=[],
        ),
        sampling_objectness_loss=dict(loss_weight=2.0),
        objectness_loss=dict(loss_weight=4.0),
        center_loss=dict(beta=1 / 9),
        dir_res_loss=dict(beta=0.04, loss_weight=0.4),
        size_reg_loss=dict(
            type='mmdet.SmoothL1Loss', reduction='sum', beta=0.0625, loss_weight=0.625
        ),
    ),
    # The paper trains the pre-trained blocks at 3e-5.
    init_cfg=dict(lr_mult=3e-5 / 4e-3),
)
num_classes_keys = ['model.bbox_head.num_classes']
