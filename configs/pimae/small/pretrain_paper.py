# The paper's pre-training, with encoders of the size of pretrain_tuned.py's.
_base_ = ['../pretrain_demo.py']

model = dict(
    backbone=dict(
        width=64,
        points=dict(hidden=(16, 32, 64), heads=2),
        image=dict(heads=2),
        shared=dict(heads=2),
    ),
    neck=dict(width=32, shared=dict(heads=1), points=dict(heads=1), image=dict(heads=1)),
    init_std=None,  # The paper's 0.02 slows a model as narrow as this.
)
train_cfg = dict(max_epochs=50, val_interval=10)
