# Table 10: the share of the tokens that is hidden.
_pretrainings = dict(
    ratio_50='pimae/ablations/ratio_50',
    ratio_60='pimae/pretrain_sunrgbd',
    ratio_70='pimae/ablations/ratio_70',
    ratio_80='pimae/ablations/ratio_80',
)
variants = dict(scratch=dict(config='pimae/3detr_sunrgbd'))
for _name, _config in _pretrainings.items():
    variants[_name] = dict(config='pimae/3detr_sunrgbd', pretrain=dict(config=_config))
