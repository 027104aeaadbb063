# Figure 6: 3DETR on SUN RGB-D with part of the labels.
variants = dict(
    scratch=dict(config='pimae/3detr_sunrgbd'),
    pimae=dict(
        config='pimae/3detr_sunrgbd', pretrain=dict(config='pimae/pretrain_sunrgbd', seed=0)
    ),
)
fractions = [0.01, 0.1, 0.2, 0.5, 1.0]
same_steps = False  # The released code keeps the number of epochs.
