_base_ = [
    '../_base_/models/groupfree3d.py',
    '../_base_/datasets/scannet_detection.py',
    '../_base_/schedules/groupfree3d.py',
    '../_base_/default_runtime.py',
]

# Sizes are predicted relative to these, in metres. They are mmdet3d's.
_mean_sizes = dict(
    cabinet=[0.77, 0.812, 0.926],
    bed=[1.877, 1.843, 1.193],
    chair=[0.613, 0.615, 0.718],
    sofa=[1.396, 1.512, 0.834],
    table=[0.979, 1.068, 0.633],
    door=[0.532, 0.596, 1.75],
    window=[0.962, 0.725, 1.148],
    bookshelf=[0.832, 1.049, 1.688],
    picture=[0.211, 0.421, 0.537],
    counter=[1.444, 1.897, 0.27],
    desk=[1.029, 1.404, 0.876],
    curtain=[1.377, 0.655, 1.681],
    refrigerator=[0.665, 0.711, 1.299],
    showercurtrain=[0.42, 0.379, 1.751],
    toilet=[0.594, 0.591, 0.739],
    sink=[0.509, 0.507, 0.301],
    bathtub=[1.151, 1.055, 0.497],
    garbagebin=[0.475, 0.492, 0.58],
)
model = dict(
    bbox_head=dict(
        num_classes=18,
        size_cls_agnostic=False,
        bbox_coder=dict(
            type='GroupFree3DBBoxCoder',
            num_dir_bins=1,
            with_rot=False,
            size_cls_agnostic=False,
            num_sizes=18,
            mean_sizes=list(_mean_sizes.values()),
        ),
        center_loss=dict(beta=0.04),
        size_res_loss=dict(beta=1 / 9, loss_weight=10 / 9),
    ),
    test_cfg=dict(prediction_stages='last_three'),
    # The paper trains the pre-trained blocks at 6e-5.
    init_cfg=dict(lr_mult=6e-5 / 6e-3),
)

train_pipeline = [
    dict(type='pimae.LoadPoints'),
    dict(type='LoadAnnotations3D', with_mask_3d=True, with_seg_3d=True),
    dict(type='GlobalAlignment', rotation_axis=2),
    dict(type='PointSegClassMapping'),
    dict(type='pimae.SamplePoints', count=50000),
    *_base_.train_pipeline[-3:-1],  # the flips and the turn
    dict(
        type='Pack3DDetInputs',
        keys=['points', 'gt_bboxes_3d', 'gt_labels_3d', 'pts_semantic_mask', 'pts_instance_mask'],
    ),
]
test_pipeline = _base_.test_pipeline
test_pipeline[-2].count = 50000
train_dataloader = dict(dataset=dict(pipeline=train_pipeline))
val_dataloader = dict(dataset=dict(pipeline=test_pipeline))
test_dataloader = val_dataloader

optim_wrapper = dict(
    optimizer=dict(lr=6e-3, weight_decay=5e-4),
    paramwise_cfg=dict(custom_keys={'bbox_head.decoder_': dict(lr_mult=0.1)}),
)
param_scheduler = [dict(type='MultiStepLR', by_epoch=True, milestones=[280, 340], gamma=0.1)]
train_cfg = dict(max_epochs=400)
