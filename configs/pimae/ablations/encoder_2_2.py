# Table 9: two blocks in each encoder.
_base_ = ['../pretrain_sunrgbd.py']

model = dict(backbone=dict(depth=2, shared_depth=2))
