# Table 5: uniform masking, without the cross-modal loss.
_base_ = ['./masking_complement.py']

model = dict(masking=dict(type='pimae.UniformMasking'))
