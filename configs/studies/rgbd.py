# Is pre-training worth it on your own frames?
variants = dict(
    scratch=dict(config='pimae/3detr_rgbd'),
    pretrained=dict(config='pimae/3detr_rgbd', pretrain=dict(config='pimae/pretrain_rgbd', seed=0)),
)
fractions = [0.25, 1.0]
