_dataset = dict(
    type='pimae.PairedFrames',
    data_root='data/sunrgbd',
    image_size=(256, 352),
    num_candidates=20000,
    num_points=2048,
)
# A batch is one gather from the cache, which is quicker than handing it over from a worker.
_loader = dict(num_workers=0, collate_fn=dict(type='pimae.keep_batch'))

total_batch_size = 256  # over all processes; `pimae train` divides it among them
train_dataloader = dict(
    batch_size=total_batch_size,
    sampler=dict(type='DefaultSampler', shuffle=True),
    batch_sampler=dict(type='pimae.FullBatches'),
    dataset=dict(ann_file='sunrgbd_infos_train.pkl', variants=8, **_dataset),
    **_loader,
)
val_dataloader = dict(
    batch_size=64,
    sampler=dict(type='DefaultSampler', shuffle=False),
    dataset=dict(ann_file='sunrgbd_infos_val.pkl', test_mode=True, **_dataset),
    **_loader,
)
test_dataloader = val_dataloader
val_evaluator = test_evaluator = dict(type='pimae.LossMetric')
del _dataset, _loader
