"""Small versions of the detectors on mmdet3d's PointNet++."""


def shrink(cfg):
    """Few points and three decoder layers. Widths stay, so that the shipped ones are tested."""
    cfg.model.backbone.update(num_points=(128, 64, 32, 16), num_samples=(8, 4, 4, 4))
    head = cfg.model.bbox_head
    if 'vote_aggregation_cfg' in head:
        head.vote_aggregation_cfg.update(num_point=16, num_sample=4)
    else:
        head.update(num_proposal=16, num_decoder_layers=3)
    return cfg
