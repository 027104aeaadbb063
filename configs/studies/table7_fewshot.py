# Table 7, few-shot classification: one branch against both.
_pretrainings = dict(image='pimae/ablations/image_only', both='pimae/pretrain_sunrgbd')
variants = dict(scratch=dict(config='pimae/fewshot_cifar_fs'))
for _name, _config in _pretrainings.items():
    variants[_name] = dict(
        config='pimae/fewshot_cifar_fs', pretrain=dict(config=_config, data='data/sunrgbd')
    )
metrics = {'1-shot': 'fewshot/5way_1shot', '5-shot': 'fewshot/5way_5shot'}
scale = 1
