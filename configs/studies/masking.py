# Table 5 in small, on generated rooms. Each seed has its own pre-training.
data = dict(frames=2000, seed=2)
variants = dict()
for _name in ('Random', 'Uniform', 'Complement'):
    # The paper's 3DETR learns too slowly for so short a run to tell anything apart.
    variants[_name.lower()] = dict(
        config='pimae/small/3detr_tuned',
        options={'model.backbone.points.from_floor': False, 'model.init_cfg.lr_mult': 1.0},
        epochs=3,
        pretrain=dict(
            config='pimae/small/pretrain_paper',
            options={'model.masking.type': f'pimae.{_name}Masking', 'model.heads.cross': None},
            epochs=6,
        ),
        baseline='random',
    )
