# The paper's pre-training.
_base_ = [
    '../_base_/models/pimae.py',
    '../_base_/datasets/paired_frames.py',
    '../_base_/schedules/pretrain_400e.py',
    '../_base_/default_runtime.py',
]

default_hooks = dict(
    checkpoint=dict(interval=10),  # an epoch takes under a second on a large GPU
    compile=dict(type='pimae.CompileHook'),
)
