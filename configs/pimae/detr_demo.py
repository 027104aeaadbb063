# A small detector for generated rooms and two CPU cores. It takes pretrain_demo.py's weights.
_base_ = ['detr_scannet2d.py']

_block = dict(width=96, heads=4, dropout=0.0)
model = dict(
    type='pimae.AnchoredDETR',
    # Three stages give a token to every 16 pixels. Renders are unlike photographs, so the batch
    # norms learn too.
    backbone=dict(
        depth=18,
        weights='timm/resnet18.a1_in1k',
        num_stages=3,
        strides=(1, 2, 2),
        dilations=(1, 1, 1),
        out_indices=(2,),
        norm_cfg=dict(requires_grad=True),
        norm_eval=False,
    ),
    neck=dict(
        in_channels=[256], out_channels=96, kernel_size=3, norm_cfg=dict(_delete_=True, type='BN')
    ),
    positional_encoding=dict(num_feats=48),
    encoder=dict(image=dict(depth=1, ffn_width=192, **_block), shared=dict(depth=2, **_block)),
    decoder=None,
    bbox_head=dict(
        _delete_=True,
        type='pimae.AnchoredHead',
        num_classes=10,
        num_queries=24,
        depth=2,
        block=dict(ffn_width=192, **_block),
        weights=dict(label=4, l1=5, giou=2),
    ),
    test_cfg=dict(max_per_img=50),
    init_cfg=dict(lr_mult=1.0),
)

_resize = dict(type='Resize', scale=(144, 112), keep_ratio=False, interpolation='area')
train_pipeline = [
    dict(type='LoadImageFromFile'),
    dict(type='LoadAnnotations'),
    dict(
        type='RandomCrop',
        crop_type='relative_range',
        crop_size=(0.85, 0.85),
        allow_negative_crop=True,
    ),
    _resize,
    dict(type='YOLOXHSVRandomAug', hue_delta=90),
    dict(type='RandomFlip', prob=0.5),
    dict(type='PackDetInputs'),
]
test_pipeline = _base_.test_pipeline
test_pipeline[1] = _resize
total_batch_size = 8
train_dataloader = dict(
    batch_size=total_batch_size,
    num_workers=0,
    batch_sampler=dict(type='pimae.FullBatches'),
    dataset=dict(data_root='data/rooms', pipeline=train_pipeline),
)
val_dataloader = test_dataloader = dict(
    batch_size=8, num_workers=0, dataset=dict(data_root='data/rooms', pipeline=test_pipeline)
)
del _block, _resize

optim_wrapper = dict(
    optimizer=dict(lr=1.5e-3, weight_decay=0.05),
    clip_grad=dict(max_norm=5),
    paramwise_cfg=dict(decay_vectors=False, custom_keys=dict(backbone=dict(lr_mult=1.0))),
)
param_scheduler = [dict(type='pimae.WarmupCosineLR', by_epoch=False, warmup=0.05, floor=1e-5)]
train_cfg = dict(max_epochs=6, val_interval=3)
auto_scale_lr = dict(base_batch_size=total_batch_size)
