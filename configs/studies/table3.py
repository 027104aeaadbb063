# Table 3: MonoDETR on KITTI's cars.
_pretrain = dict(config='pimae/pretrain_sunrgbd', data='data/sunrgbd', seed=0)
variants = dict(
    scratch=dict(config='pimae/monodetr_kitti'),
    pimae=dict(config='pimae/monodetr_kitti', pretrain=_pretrain),
)
metrics = {
    level: f'Kitti metric/pred_instances_3d/KITTI/Car_3D_AP40_{level}_strict'
    for level in ('easy', 'moderate', 'hard')
}
scale = 1
