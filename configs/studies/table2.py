# Table 2: DETR on ScanNet's images. `stock` is the paper's baseline; `scratch` has PiMAE's shapes.
_pretrain = dict(config='pimae/pretrain_sunrgbd', data='data/sunrgbd', seed=0)
variants = dict(
    stock=dict(config='pimae/detr_stock_scannet2d'),
    scratch=dict(config='pimae/detr_scannet2d', baseline='stock'),
    pimae=dict(config='pimae/detr_scannet2d', pretrain=_pretrain, baseline='stock'),
)
metrics = dict(AP50='coco/bbox_mAP_50', AP75='coco/bbox_mAP_75', AP='coco/bbox_mAP')
