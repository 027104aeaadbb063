# Table 7: the image branch alone.
_base_ = ['../pretrain_sunrgbd.py']

model = dict(backbone=dict(points=None), heads=dict(points=None, cross=None))
