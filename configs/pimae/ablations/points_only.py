# Table 7: the point branch alone.
_base_ = ['../pretrain_sunrgbd.py']

model = dict(backbone=dict(image=None), heads=dict(image=None, cross=None))
