# A small detector for generated rooms and two CPU cores. It takes pretrain_demo.py's weights.
_base_ = [
    '../_base_/models/groupfree3d_rotated.py',
    '../_base_/datasets/rooms_detection.py',
    '../_base_/schedules/groupfree3d.py',
    '../_base_/default_runtime.py',
]

_block = dict(width=96, heads=4, ffn_width=128, activation='relu', dropout=0.0)
model = dict(
    backbone=dict(
        in_channels=4,
        num_points=(256, 128, 32),
        radius=(0.3, 0.7, 1.4),
        num_samples=(16, 12, 12),
        sa_channels=((32, 64), (64, 96), (96, 96)),
        fp_channels=((96,), (96, 96)),
    ),
    neck=dict(
        channels=96,
        encoder=dict(points=dict(depth=1, **_block), shared=dict(depth=2, **_block)),
        residual=True,
    ),
    bbox_head=dict(
        in_channels=96,
        num_proposal=48,
        num_decoder_layers=2,
        transformerlayers=dict(
            attn_cfgs=dict(
                embed_dims=96, num_heads=4, attn_drop=0.0, dropout_layer=dict(drop_prob=0.0)
            ),
            ffn_cfgs=dict(embed_dims=96, feedforward_channels=192, ffn_drop=0.0),
        ),
        decoder_self_posembeds=dict(
            type='ConvBNPositionalEncoding', input_channel=6, num_pos_feats=96
        ),
        decoder_cross_posembeds=dict(
            type='ConvBNPositionalEncoding', input_channel=3, num_pos_feats=96
        ),
        pred_layer_cfg=dict(in_channels=96, shared_conv_channels=(96, 96)),
        sampling_objectness_loss=dict(loss_weight=20.0),
        objectness_loss=dict(loss_weight=10.0),
        center_loss=dict(loss_weight=4.0),
        dir_class_loss=dict(loss_weight=0.5),
        dir_res_loss=dict(loss_weight=0.2),
        size_reg_loss=dict(loss_weight=2.0),
    ),
    train_cfg=dict(margin=0.03),
    init_cfg=dict(lr_mult=0.5),
)

total_batch_size = 8
optim_wrapper = dict(
    optimizer=dict(lr=5e-3, weight_decay=0.05),
    clip_grad=dict(max_norm=10),
    paramwise_cfg=dict(
        custom_keys={'bbox_head.decoder_': dict(lr_mult=0.3), 'neck.': dict(lr_mult=0.3)}
    ),
)
param_scheduler = [dict(type='pimae.WarmupCosineLR', by_epoch=False, warmup=0.05, floor=1e-5)]
train_cfg = dict(max_epochs=6, val_interval=2)
