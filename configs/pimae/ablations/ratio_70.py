# Table 10: 70% of the tokens hidden.
_base_ = ['../pretrain_sunrgbd.py']

model = dict(masking=dict(ratio=0.7))
