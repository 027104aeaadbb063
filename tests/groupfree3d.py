"""Small versions of the detectors on mmdet3d's PointNet++."""


def shrink(cfg):
    """Few points and a small decoder. The widths at which the parts meet stay as shipped."""
    cfg.model.backbone.update(num_points=(96, 64, 16, 8), num_samples=(4, 2, 2, 2))
    head = cfg.model.bbox_head
    if 'vote_aggregation_cfg' in head:
        head.vote_aggregation_cfg.update(num_point=16, num_sample=4)
    else:
        head.update(num_proposal=16, num_decoder_layers=3)
        head.transformerlayers.ffn_cfgs.feedforward_channels = 32
    return cfg
