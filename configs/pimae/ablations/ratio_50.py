# Table 10: 50% of the tokens hidden.
_base_ = ['../pretrain_sunrgbd.py']

model = dict(masking=dict(ratio=0.5))
