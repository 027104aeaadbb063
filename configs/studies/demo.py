# Does pre-training help? Small models on generated rooms; settings were chosen on those of seed 1.
data = dict(frames=2000, seed=2)
variants = dict(
    scratch=dict(config='pimae/small/3detr_tuned', options={'optim_wrapper.optimizer.lr': 6e-3}),
    paper=dict(
        config='pimae/small/3detr_paper', pretrain=dict(config='pimae/small/pretrain_paper', seed=0)
    ),
    tuned=dict(
        config='pimae/small/3detr_tuned', pretrain=dict(config='pimae/small/pretrain_tuned', seed=0)
    ),
)
fractions = [0.1]
