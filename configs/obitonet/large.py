# ObitoNet/Large (the paper's table 3), which is trained end to end.
_base_ = ['./base.py']

model = dict(network=dict(num_queries=384, points=dict(num_groups=256), decoder=dict(depth=12)))
param_scheduler = [dict(type='pimae.WarmupCosineLR', warmup=10 / 2000, by_epoch=False)]
default_hooks = dict(stages=dict(lengths=(0, 0, 1)))
train_cfg = dict(max_epochs=2000)
