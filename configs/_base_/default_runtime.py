default_scope = 'mmdet3d'

default_hooks = dict(
    runtime_info=dict(type='pimae.RuntimeInfoHook'),
    logger=dict(type='LoggerHook', interval=50),
    checkpoint=dict(type='pimae.CheckpointHook', interval=1, max_keep_ckpts=2),
    epoch_seed=dict(type='pimae.EpochSeedHook'),
    reuse_memory=dict(type='pimae.ReuseMemoryHook'),
    pictures=dict(type='pimae.PictureHook'),
    sync_buffers=dict(type='SyncBuffersHook'),  # every rank validates the model that is saved
)
env_cfg = dict(
    mp_cfg=dict(mp_start_method='fork', opencv_num_threads=0),
    dist_cfg=dict(backend='nccl'),
)
visualizer = dict(
    type='mmengine.Visualizer',
    vis_backends=[dict(type='LocalVisBackend'), dict(type='TensorboardVisBackend')],
)
# mmengine would also average a validation loss with those of earlier validations.
log_processor = dict(window_size=20, mean_pattern='^(?!pretrain/).*(loss|time|grad_norm)')
randomness = dict(seed=0)
