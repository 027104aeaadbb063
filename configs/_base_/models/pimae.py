# PiMAE at the paper's size (appendix A.3). What the paper leaves open follows its released code.
_detr_stack = dict(heads=4, ffn_width=128, activation='relu', dropout=0.1)

model = dict(
    type='pimae.PiMAE',
    data_preprocessor=dict(type='pimae.FramePreprocessor'),
    masking=dict(type='pimae.ComplementMasking', ratio=0.6),
    backbone=dict(
        type='pimae.PiMAEBackbone',
        width=256,
        depth=3,
        shared_depth=3,
        points=dict(type='pimae.PointEncoder', num_groups=128, group_size=32, **_detr_stack),
        image=dict(
            type='pimae.ImageEncoder', patch_size=16, heads=4, ffn_width=1024, norm_eps=1e-6
        ),
        shared=dict(type='pimae.SharedEncoder', **_detr_stack),
    ),
    neck=dict(
        type='pimae.PiMAENeck',
        width=192,
        shared_depth=1,
        depth=2,
        shared=dict(type='pimae.SharedDecoder', heads=3, ffn_width=768, norm_eps=1e-6),
        points=dict(
            type='pimae.PointDecoder', heads=3, ffn_width=768, qkv_bias=False, drop_path=0.1
        ),
        image=dict(type='pimae.ImageDecoder', heads=3, ffn_width=768, norm_eps=1e-6),
    ),
    heads=dict(
        points=dict(type='pimae.PointHead'),
        image=dict(type='pimae.PixelHead'),
        cross=dict(type='pimae.CrossModalHead', target='features'),
    ),
    # What `--pretrained` copies, to continue pre-training on other data.
    init_cfg=dict(
        type='pimae.Transfer', modules=dict(backbone='backbone', neck='neck', heads='heads')
    ),
)
del _detr_stack
