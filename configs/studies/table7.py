# Table 7, 3D detection: one branch against both.
_pretrainings = dict(
    points='pimae/ablations/points_only',
    both='pimae/pretrain_sunrgbd',
)
variants = dict(scratch=dict(config='pimae/3detr_sunrgbd'))
for _name, _config in _pretrainings.items():
    variants[_name] = dict(config='pimae/3detr_sunrgbd', pretrain=dict(config=_config))
