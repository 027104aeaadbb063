# Tables 5 and 6: complement masking, without the cross-modal loss.
_base_ = ['../pretrain_sunrgbd.py']

model = dict(heads=dict(cross=None))
