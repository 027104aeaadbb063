# Table 5: masking strategies, without the cross-modal loss.
_pretrainings = dict(
    random='pimae/ablations/masking_random',
    uniform='pimae/ablations/masking_uniform',
    complement='pimae/ablations/masking_complement',
)
variants = dict(scratch=dict(config='pimae/3detr_sunrgbd'))
for _name, _config in _pretrainings.items():
    variants[_name] = dict(config='pimae/3detr_sunrgbd', pretrain=dict(config=_config))
