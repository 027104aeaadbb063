# Table 5: independent masks, without the cross-modal loss.
_base_ = ['./masking_complement.py']

model = dict(masking=dict(type='pimae.RandomMasking'))
