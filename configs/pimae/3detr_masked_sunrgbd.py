# 3DETR-m: three blocks with local attention. PiMAE's paper has no result for it.
_base_ = ['3detr_sunrgbd.py']

model = dict(
    backbone=dict(
        encoder=dict(_delete_=True, points=_base_.model.backbone.encoder.points),
        # 3DETR's paper names 0.4, 0.8 and 1.2 m; its code, and so its results, use their squares.
        radii=(0.16, 0.64, 1.44),
        downsample=dict(count=1024, radius=0.4, neighbours=32, widths=(256, 256, 256)),
    ),
    bbox_head=dict(projection_depth=2, loss=dict(weights=dict(label=0.8))),
    init_cfg=dict(modules={'_delete_': True, 'backbone.encoder.points': 'backbone.points.encoder'}),
)
