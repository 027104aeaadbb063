# DETR whose six encoder blocks are PiMAE's image and shared encoders, in their pre-trained shapes.
_base_ = ['detr_stock_scannet2d.py']

_stack = dict(depth=3, width=256, heads=4, dropout=0.1)
model = dict(
    type='pimae.DETR',
    encoder=dict(
        _delete_=True,
        image=dict(ffn_width=1024, activation='gelu', norm_eps=1e-6, **_stack),
        shared=dict(ffn_width=128, activation='relu', **_stack),
    ),
    bbox_head=dict(
        _delete_=True,
        type='pimae.DETRHead',
        num_classes=18,
        weights=dict(label=1, l1=5, giou=2),
        background=0.1,
    ),
    train_cfg=None,
    init_cfg=dict(
        type='pimae.Transfer',
        checkpoint=None,
        modules={
            'encoder.image': 'backbone.image.encoder',
            'encoder.shared': 'backbone.shared.encoder',
        },
        lr_mult=1e-5 / 9e-5,  # The paper trains the pre-trained blocks at 1e-5.
    ),
)
del _stack

# DETR redraws its encoder last. `pimae train` adds this hook itself; mmdet3d's tools do not.
custom_hooks = [dict(type='pimae.TransferHook')]
