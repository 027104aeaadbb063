# GroupFree3D's head for SUN RGB-D: rotated boxes, of the data set's own classes.
_base_ = ['groupfree3d.py']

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
)
num_classes_keys = ['model.bbox_head.num_classes']
