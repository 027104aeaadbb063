# Table 9: the depths of the encoders and decoders.
_pretrainings = dict(
    decoder_0_3='pimae/ablations/decoder_0_3',
    decoder_1_2='pimae/pretrain_sunrgbd',
    decoder_1_3='pimae/ablations/decoder_1_3',
    encoder_2_2='pimae/ablations/encoder_2_2',
)
variants = dict(scratch=dict(config='pimae/3detr_sunrgbd'))
for _name, _config in _pretrainings.items():
    variants[_name] = dict(config='pimae/3detr_sunrgbd', pretrain=dict(config=_config))
variants['encoder_2_2']['options'] = {
    'model.backbone.encoder.points.depth': 2,
    'model.backbone.encoder.shared.depth': 2,
}
