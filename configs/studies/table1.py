# Table 1: 3DETR and GroupFree3D on SUN RGB-D and ScanNet.
variants = dict()
for _detector in ('3detr', 'groupfree3d'):
    for _set, _data in (('sunrgbd', None), ('scannet', 'data/scannet')):
        _name = f'{_detector}_{_set}'
        _run = dict(config=f'pimae/{_name}', data=_data)
        variants[f'{_name}_scratch'] = _run
        variants[f'{_name}_pimae'] = dict(
            pretrain=dict(config='pimae/pretrain_sunrgbd', seed=0),
            baseline=f'{_name}_scratch',
            **_run,
        )
