# How the learning rates of demo.py are chosen: on other rooms, with three tries for each variant.
data = dict(frames=2000, seed=1)
_pretrain = dict(config='pimae/small/pretrain_tuned')
variants = dict()
for _name, _weights, _rates in (
    ('scratch', None, (3e-3, 6e-3, 12e-3)),
    ('tuned', _pretrain, (1.5e-3, 3e-3, 6e-3)),
):
    for _rate in _rates:
        variants[f'{_name}_{_rate}'] = dict(
            config='pimae/small/3detr_tuned',
            options={'optim_wrapper.optimizer.lr': _rate},
            pretrain=_weights,
            baseline='scratch_0.006',
        )
fractions = [0.1]
seeds = [0]
