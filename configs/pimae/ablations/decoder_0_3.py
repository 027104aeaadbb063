# Table 9: no shared decoder, three blocks in each specific one.
_base_ = ['../pretrain_sunrgbd.py']

model = dict(neck=dict(shared_depth=0, depth=3))
