# Table 6: what the cross-modal head reconstructs.
_pretrainings = dict(
    nothing='pimae/ablations/masking_complement',
    pixels='pimae/ablations/cross_pixels',
    features='pimae/pretrain_sunrgbd',
)
variants = dict(scratch=dict(config='pimae/3detr_sunrgbd'))
for _name, _config in _pretrainings.items():
    variants[_name] = dict(config='pimae/3detr_sunrgbd', pretrain=dict(config=_config))
