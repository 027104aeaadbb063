# The paper gives the model and the episodes' ways and shots. The rest is ours: docs/few-shot.md.
_base_ = ['../_base_/models/pimae.py', '../_base_/default_runtime.py']

model = dict(
    _delete_=True,
    type='pimae.FewShotClassifier',
    # At 32 pixels an image would be four patches.
    data_preprocessor=dict(type='pimae.ImagePreprocessor', size=128),
    backbone={**_base_.model.backbone, 'points': None},
    num_classes=64,
    init_cfg=dict(
        type='pimae.Transfer',
        checkpoint=None,
        modules={'backbone.image': 'backbone.image', 'backbone.shared': 'backbone.shared'},
    ),
)
num_classes_keys = ['model.num_classes']

_dataset = dict(
    type='pimae.ClassImages', data_root='data/cifar100', benchmark='cifar_fs', image_size=32
)
_loader = dict(batch_size=128, num_workers=0, collate_fn=dict(type='pimae.keep_batch'))
total_batch_size = 128
train_dataloader = dict(
    sampler=dict(type='DefaultSampler', shuffle=True),
    batch_sampler=dict(type='pimae.FullBatches'),
    dataset=dict(split='train', **_dataset),
    **_loader,
)
_loader['sampler'] = dict(type='DefaultSampler', shuffle=False)
val_dataloader = dict(dataset=dict(split='val', **_dataset), **_loader)
test_dataloader = dict(dataset=dict(split='test', **_dataset), **_loader)
val_evaluator = test_evaluator = dict(
    type='pimae.EpisodeMetric', ways=5, shots=(1, 5), queries=15, count=600, seed=0
)
del _dataset, _loader

optim_wrapper = dict(
    type='pimae.OptimWrapper',
    constructor='pimae.DecayGroups',
    optimizer=dict(type='AdamW', lr=5e-4, weight_decay=0.05, fused=True),
    clip_grad=dict(max_norm=5),
)
param_scheduler = [dict(type='pimae.WarmupCosineLR', by_epoch=False, warmup=0.05)]
train_cfg = dict(type='EpochBasedTrainLoop', max_epochs=100, val_interval=10)
val_cfg = dict(type='ValLoop')
test_cfg = dict(type='TestLoop')
auto_scale_lr = dict(enable=False, base_batch_size=total_batch_size)
