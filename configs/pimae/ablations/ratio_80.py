# Table 10: 80% of the tokens hidden.
_base_ = ['../pretrain_sunrgbd.py']

model = dict(masking=dict(ratio=0.8))
