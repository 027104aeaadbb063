# The paper's own protocol: the decoder is told the true centre of each hidden group. That is not
# completion, so the scores are named apart.
_base_ = ['./base.py']

model = dict(
    _delete_=True,
    type='pimae.KnownCentreObitoNet',
    data_preprocessor=_base_.model.data_preprocessor,
    hidden=0.6,
    upsample=3,
    chamfer=dict(l2=1.0),
    network=dict(
        width=_base_.model.network.width,
        points=_base_.model.network.points,
        image=_base_.model.network.image,
        fusion_heads=_base_.model.network.fusion_heads,
        decoder=_base_.model.network.decoder,
    ),
)
val_evaluator = test_evaluator = dict(prefix='known_centres')
