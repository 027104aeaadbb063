# Table 5 in small, on generated rooms. Each seed has its own pre-training.
data = dict(frames=2000, seed=2)
# The paper's 3DETR learns too slowly for so short a run to tell anything apart.
_run = dict(
    config='pimae/small/3detr_tuned',
    options={'model.backbone.points.from_floor': False, 'model.init_cfg.lr_mult': 1.0},
    epochs=4,
    baseline='random',
)
variants = dict(scratch=_run)
for _name in ('Random', 'Uniform', 'Complement'):
    _options = {'model.masking.type': f'pimae.{_name}Masking', 'model.heads.cross': None}
    variants[_name.lower()] = dict(
        pretrain=dict(config='pimae/small/pretrain_paper', options=_options, epochs=15), **_run
    )
fractions = [0.1]
