# Table 4: few-shot classification.
variants = dict()
for _name in ('cifar_fs', 'fc100', 'mini_imagenet'):
    variants[f'{_name}_scratch'] = dict(config=f'pimae/fewshot_{_name}')
    variants[f'{_name}_pimae'] = dict(
        config=f'pimae/fewshot_{_name}',
        pretrain=dict(config='pimae/pretrain_sunrgbd', data='data/sunrgbd', seed=0),
        baseline=f'{_name}_scratch',
    )
metrics = {'1-shot': 'fewshot/5way_1shot', '5-shot': 'fewshot/5way_5shot'}
scale = 1
