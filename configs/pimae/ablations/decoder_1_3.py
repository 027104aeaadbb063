# Table 9: three blocks in each specific decoder.
_base_ = ['../pretrain_sunrgbd.py']

model = dict(neck=dict(shared_depth=1, depth=3))
