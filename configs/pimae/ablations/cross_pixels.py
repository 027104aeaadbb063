# Table 6: pixels as the cross-modal target.
_base_ = ['../pretrain_sunrgbd.py']

model = dict(heads=dict(cross=dict(target='pixels')))
