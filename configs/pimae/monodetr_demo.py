# A small MonoDETR that learns a few KITTI frames by heart on a CPU, and is scored on those same
# frames. It takes pretrain_demo.py's weights.
_base_ = ['monodetr_kitti.py']

_block = dict(width=96, heads=3, ffn_width=128, dropout=0.0, points=2)
model = dict(
    backbone=dict(depth=18, weights='timm/resnet18.a1_in1k', frozen_stages=4),
    neck=dict(in_channels=[128, 256, 512], out_channels=96),
    encoder=dict(
        depth=1, block=dict(**_block), predictor=dict(encoder=dict(depth=2, width=96, dropout=0.0))
    ),
    bbox_head=dict(num_queries=20, depth=2, block=dict(**_block)),
)

_warp = dict(type='pimae.WarpImage', size=(96, 320))
train_pipeline = [_base_.train_pipeline[0], _warp, _base_.train_pipeline[-1]]
test_pipeline = [_base_.test_pipeline[0], _warp, _base_.test_pipeline[-1]]
_frames = 'kitti_infos_trainval.pkl'
total_batch_size = 4
train_dataloader = dict(
    batch_size=total_batch_size,
    num_workers=0,
    dataset=dict(ann_file=_frames, pipeline=train_pipeline),
)
val_dataloader = dict(num_workers=0, dataset=dict(ann_file=_frames, pipeline=test_pipeline))
test_dataloader = val_dataloader

optim_wrapper = dict(optimizer=dict(lr=1e-3), clip_grad=dict(max_norm=10))
param_scheduler = [dict(type='pimae.WarmupCosineLR', by_epoch=False, warmup=0.05)]
train_cfg = dict(max_epochs=200, val_interval=50)
default_hooks = dict(checkpoint=dict(interval=50, save_best=None))
